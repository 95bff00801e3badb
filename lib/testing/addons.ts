// Wraps the exports of native addons. If a native call is a function's last operation, samples omit that function.

import { createRequire } from 'node:module'
import { isProxy } from 'node:util/types'
import { runSafely } from '../instrumentation/failure'
import type { AnyFunction } from '../instrumentation/patches/patch'
import { wrapNativeCall } from './native-calls'
import { applyPatch } from './patches'

/** Generated bindings can export thousands of functions. */
const MAX_WRAPPERS = 5000

let wrapperCount = 0

/** Classes are not wrapped, so that `instance.constructor` still equals the export. */
const isClassName = (name: string) => /^[A-Z]/.test(name)
const isNative = (value: unknown) =>
  typeof value === 'function' && Function.prototype.toString.call(value).endsWith('{ [native code] }')

/** Reads property descriptors, so that no getter is invoked. */
function getNativeFunctions(target: unknown): [name: string, value: Function][] {
  const isPlain = Object(target) === target && !isProxy(target)
  return Object.entries<PropertyDescriptor>(isPlain ? Object.getOwnPropertyDescriptors(target as object) : {}).flatMap(
    ([name, { value }]) => (name !== 'constructor' && isNative(value) ? [[name, value]] : [])
  )
}

/** A proxy, because any native function may also be a constructor. */
function wrapCall(original: AnyFunction): AnyFunction {
  const call = wrapNativeCall(original)
  return new Proxy(original, { apply: (_original, self, args) => Reflect.apply(call, self, args) })
}

function wrapExports({ exports }: NodeJS.Module): void {
  const classes = getNativeFunctions(exports).filter(([name]) => isClassName(name))
  for (const target of [exports, ...classes.map(([, value]) => value.prototype)]) {
    for (const [name] of getNativeFunctions(target))
      if (!isClassName(name) && wrapperCount++ < MAX_WRAPPERS) applyPatch('addon.*', target, wrapCall, name)
  }
}

/** Wraps the loaded addons and all that are loaded later. Call once per process. */
export function wrapAddons(): void {
  const wrapAddon = (addon: unknown) => runSafely(() => wrapExports(addon as NodeJS.Module))
  for (const [file, addon] of Object.entries(createRequire(__filename).cache))
    if (file.endsWith('.node')) wrapAddon(addon)
  applyPatch(
    'process.dlopen',
    process,
    (dlopen) =>
      function (...args) {
        const result = Reflect.apply(dlopen, this, args)
        wrapAddon(args[0])
        return result
      }
  )
}
