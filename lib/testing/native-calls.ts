// Captures the stack of long native calls. The sampler takes one sample of each, which can be late or lost under load.

import { now } from '../instrumentation/clock'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import { runSafely } from '../instrumentation/failure'
import type { AnyFunction } from '../instrumentation/patches/patch'
import { keepCallerOnStack } from '../instrumentation/patches/sync-drivers'
import { captureStack } from '../instrumentation/stacks/stack'
import { recorder } from './monitor-access'

/** The cost of a stack capture is negligible relative to a call of this duration. */
const LONG_CALL_MS = 5
const MAX_CALLS_PER_SEGMENT = 100
const MAX_FRAMES = 50

function recordLongCall(wrapper: Function, ms: number): void {
  if (recorder.clock === undefined || getCurrentOwner().isBackground) return
  const calls = recorder.buffer.getNativeCalls()
  if (calls.length < MAX_CALLS_PER_SEGMENT) calls.push({ ms, stack: captureStack(wrapper, MAX_FRAMES) })
}

export function wrapNativeCall(original: AnyFunction): AnyFunction {
  const call = keepCallerOnStack(original)
  // Defined as a method, so that it is not constructible, like the built-in.
  const { wrapper } = {
    wrapper(this: unknown, ...args: unknown[]): unknown {
      const start = now()
      try {
        return Reflect.apply(call, this, args)
      } finally {
        const ms = now() - start
        if (ms > LONG_CALL_MS) runSafely(() => recordLongCall(wrapper, ms))
      }
    }
  }
  return wrapper
}
