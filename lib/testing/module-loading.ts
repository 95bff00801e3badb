// Detects module loading by Node, Jest and Vitest, whose sync calls are never violations.

import { AsyncLocalStorage } from 'node:async_hooks'
import { tracingChannel } from 'node:diagnostics_channel'
import { BACKGROUND } from '../instrumentation/context/owner'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import { runSafely } from '../instrumentation/failure'
import type { AnyFunction } from '../instrumentation/patches/patch'
import { recorder } from './monitor-access'
import { applyPatch } from './patches'
import { getJestRuntimePrototype, getVitestModuleRunner } from './runners'

/** Called when an outermost `require` starts. Returns the function to call when it ends. */
export type RequireListener = () => (() => void) | undefined

/** The outermost `require` in progress. */
let activeRequire: { id: unknown; onEnd?: () => void } | undefined

/** The top level of an ES module can resume after an await, with no loader frame on the stack. */
const importStorage = new AsyncLocalStorage<object>()
/** Callbacks that a module scheduled retain its context, and are checked once the import has settled. */
const settledImports = new WeakSet<object>()

export const isRequiring = (): boolean => activeRequire !== undefined

export function isLoadingModule(): boolean {
  const currentImport = importStorage.getStore()
  return isRequiring() || (currentImport !== undefined && !settledImports.has(currentImport))
}

/** Call once per process. */
export function trackModuleLoading(onRequire: RequireListener): void {
  const startRequire = (id: unknown) =>
    runSafely(() => {
      activeRequire ??= { id, onEnd: onRequire() }
    })
  const endRequire = (id: unknown) => {
    if (activeRequire === undefined || activeRequire.id !== id) return
    const { onEnd } = activeRequire
    activeRequire = undefined
    if (onEnd !== undefined) runSafely(onEnd)
  }
  const requireChannel = tracingChannel('module.require')
  requireChannel.start.subscribe(startRequire)
  requireChannel.end.subscribe(endRequire)

  const importChannel = tracingChannel<object, object>('module.import')
  importChannel.start.bindStore(importStorage)
  importChannel.asyncStart.subscribe((message) => settledImports.add(message as object))
  // Node imports the entry point too, and a test file with a top-level await runs its tests during that import.
  importChannel.start.subscribe((message) => {
    if (getCurrentOwner().isBackground) settledImports.add(message as object)
  })

  // Jest implements `require` itself, and publishes on neither channel.
  const jestRuntime = getJestRuntimePrototype()
  if (jestRuntime === undefined) return
  const traceRequire = (original: AnyFunction): AnyFunction =>
    function (...args) {
      startRequire(args)
      try {
        return Reflect.apply(original, this, args)
      } finally {
        endRequire(args)
      }
    }
  applyPatch('Runtime.prototype.requireModuleOrMock', jestRuntime, traceRequire)
  applyPatch('Runtime.prototype.requireActual', jestRuntime, traceRequire)
}

async function runAsImport(load: () => unknown): Promise<unknown> {
  const currentImport = {}
  try {
    return await importStorage.run(currentImport, load)
  } finally {
    settledImports.add(currentImport)
  }
}

const runInBackground = (load: () => unknown) => recorder.runAs(BACKGROUND, load)

const patchedModuleRunners = new WeakSet<object>()

/**
 * Vitest implements `import()` itself, and publishes on neither channel. Fetching the transformed source is the
 * runner's work. Evaluating it counts toward the request's budget only if `isCounted` returns true.
 */
export function trackVitestImports(realm: object, isCounted: () => boolean): void {
  const moduleRunner = getVitestModuleRunner(realm)
  if (moduleRunner === undefined || patchedModuleRunners.has(moduleRunner)) return
  patchedModuleRunners.add(moduleRunner)
  const wrapWith =
    (run: (load: () => unknown) => unknown) =>
    (original: AnyFunction): AnyFunction =>
      function (...args) {
        const load = () => Reflect.apply(original, this, args)
        return getCurrentOwner().isBackground ? load() : run(load)
      }
  applyPatch('moduleRunner.cachedModule', moduleRunner, wrapWith(runInBackground))
  applyPatch(
    'moduleRunner.cachedRequest',
    moduleRunner,
    wrapWith((load) => (isCounted() ? runAsImport(load) : runInBackground(load)))
  )
}
