// Installs the guard's patches in the process, in a test runner's realm and on an app.

import v8 from 'node:v8'
import type { FastifyInstance } from 'fastify'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import type { AnyFunction } from '../instrumentation/patches/patch'
import { DEFAULTS } from '../model/options'
import { logging } from '../reporters/muting'
import type { App } from '../runtime/app'
import { wrapAddons } from './addons'
import { Guard } from './guard'
import { trackVitestImports } from './module-loading'
import { getProbes, recorder } from './monitor-access'
import { wrapNativeCall } from './native-calls'
import { applyPatch, patchAtomicsWait } from './patches'
import { verifyBlockDetection, verifySyncCallDetection } from './self-test'
import { startTiming } from './wrappers'

/** The global object of a test. Jest's sandbox and Vitest's vm pools have their own. */
export type Realm = typeof globalThis

/** The watchdog logs hangs directly. In a test, that is useful only for a loop that may never terminate. */
const HANG_MS = 20_000

/** A guard's failure already reports each finding. Called by the first guard, so that an import alone mutes nothing. */
export function muteLog(): void {
  logging.isMuted = true
  DEFAULTS.hangMs = HANG_MS
}

startTiming()
wrapAddons()
applyPatch('v8.serialize', v8, wrapNativeCall)
applyPatch('v8.deserialize', v8, wrapNativeCall)

const patchedRealms = new WeakSet<Realm>()
const preparations = new WeakMap<App, Promise<void>>()

/** Patches at import time and permanently, because the app may store `Atomics.wait` in a variable. */
export function prepareRealm(realm: Realm): void {
  trackVitestImports(realm, () => getProbes().some((probe) => probe instanceof Guard && probe.countsModuleLoading))
  if (patchedRealms.has(realm)) return
  patchedRealms.add(realm)
  patchAtomicsWait(realm.Atomics)
  const typedArrayPrototype = Object.getPrototypeOf(realm.Int8Array.prototype)
  applyPatch('JSON.parse', realm.JSON, wrapNativeCall)
  applyPatch('JSON.stringify', realm.JSON, wrapNativeCall)
  applyPatch('structuredClone', realm, wrapNativeCall)
  applyPatch('Array.prototype.sort', realm.Array.prototype, wrapNativeCall)
  applyPatch('Array.prototype.toSorted', realm.Array.prototype, wrapNativeCall)
  applyPatch('TypedArray.prototype.sort', typedArrayPrototype, wrapNativeCall)
  applyPatch('TypedArray.prototype.toSorted', typedArrayPrototype, wrapNativeCall)
}

/** The callback of `inject()` is test code, but is invoked in the request's context. Run it as the caller's owner. */
const bindCallbackToCaller = (original: AnyFunction): AnyFunction =>
  function (...args) {
    const callback = args.at(-1)
    const caller = getCurrentOwner()
    if (typeof callback === 'function')
      args[args.length - 1] = (...results: unknown[]) => recorder.runAs(caller, () => callback(...results))
    const chain = Reflect.apply(original, this, args)
    if (args.length < 2 && Object(chain) === chain) applyPatch('chain.end', chain as object, bindCallbackToCaller)
    return chain
  }

/** Runs once per `instance`. Rejects if the self-test fails. */
export const prepareApp = (app: FastifyInstance, instance: App, realm: Realm): Promise<void> =>
  preparations.getOrInsertComputed(instance, async () => {
    applyPatch('app.inject', app, bindCallbackToCaller)
    await verifySyncCallDetection(realm.Atomics)
    await verifyBlockDetection()
  })
