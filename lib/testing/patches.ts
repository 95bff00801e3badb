// The list of everything that the guard patches beyond the plugin. docs/testing.md has the same list.

import { type AnyFunction, patchMethod } from '../instrumentation/patches/patch'
import { syncCalls } from './monitor-access'

export const PATCH_NAMES = [
  'Atomics.wait',
  'JSON.parse',
  'JSON.stringify',
  'structuredClone',
  'Array.prototype.sort',
  'Array.prototype.toSorted',
  'TypedArray.prototype.sort',
  'TypedArray.prototype.toSorted',
  'v8.serialize',
  'v8.deserialize',
  'process.dlopen',
  'addon.*',
  'app.inject',
  'chain.end',
  'chain.then',
  'AsyncResource.prototype.runInAsyncScope',
  'Runtime.prototype.requireModuleOrMock',
  'Runtime.prototype.requireActual',
  'moduleRunner.cachedModule',
  'moduleRunner.cachedRequest'
] as const

/** Patches `target[key]` permanently. `key` defaults to the last segment of `name`. */
export function applyPatch(
  name: (typeof PATCH_NAMES)[number],
  target: object,
  wrap: (original: AnyFunction) => AnyFunction,
  key: string = name.slice(name.lastIndexOf('.') + 1)
): void {
  patchMethod(target, key, wrap)
}

export function patchAtomicsWait(atomics: Atomics): void {
  syncCalls.wrap({ target: atomics, name: 'wait', kind: 'wait', call: 'Atomics.wait' })
}
