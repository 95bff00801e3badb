import type { EventEmitter } from 'node:events'
import type { Context, Owner } from '../context/owner'
import { getCurrentOwner } from '../context/ownership'
import type { Recorder } from '../loop/recorder'

const kContext = Symbol('loopwatch.context')
const kEmit = Symbol('loopwatch.emit')

type Emit = (this: unknown, ...event: unknown[]) => boolean
type BoundEmitter = { [kContext]: Context; [kEmit]?: Emit; emit: Emit }

/** A late body, and the end of a pipelined reply, arrive in the connection's context or in that of another request. */
export function createEventBinder(recorder: Recorder): (target: EventEmitter, owner: Owner) => void {
  function emitAsOwner(this: unknown, ...event: unknown[]): boolean {
    const emitter = this as BoundEmitter
    const emit: Emit = emitter[kEmit] ?? Object.getPrototypeOf(emitter).emit
    const { owner } = emitter[kContext]
    const hasNoListener = (this as EventEmitter).listenerCount(event[0] as string) === 0
    if (hasNoListener || owner === getCurrentOwner()) return emit.apply(emitter, event)
    return recorder.runAs(owner, () => emit.apply(emitter, event))
  }
  return (target, owner) => {
    const emitter = target as unknown as BoundEmitter
    if (!(kContext in target)) {
      if (Object.hasOwn(emitter, 'emit')) emitter[kEmit] = emitter.emit
      emitter.emit = emitAsOwner
    }
    emitter[kContext] = owner.context
  }
}
