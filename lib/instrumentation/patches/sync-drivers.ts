// V8 serves the sampler's interrupt only at a function entry or a loop. After a query in tail position, the caller has
// returned by then. These wrappers enter a function while the caller is still on the stack.

import { createRequire } from 'node:module'
import { runSafely } from '../failure'
import { type AnyFunction, patchMethod } from './patch'

/** Patched on each of a driver's prototypes that defines them. */
const QUERY_METHODS = ['exec', 'all', 'get', 'run', 'next']
const BETTER_SQLITE3_ADDON = /better[-_]sqlite3.*\.node$/

/** A proxy, because V8 would inline a plain function into a hot caller and never enter it. */
const serveInterrupt = new Proxy(() => {}, {})

export const keepCallerOnStack = (original: AnyFunction): AnyFunction =>
  function (...args) {
    return nativeCall(original, this, args)
  }

/** The analysis matches this name: a sample that is served here, or in `serveInterrupt`, is exact. */
function nativeCall(original: AnyFunction, self: unknown, args: unknown[]): unknown {
  try {
    return Reflect.apply(original, self, args)
  } finally {
    serveInterrupt()
  }
}

/** Loads `node:sqlite`, because Node publishes no event for a static import of a built-in module. */
function getNodeSqlitePrototypes(): object[] {
  if (process.versions.sqlite === undefined) return []
  // Undefined under `--no-experimental-sqlite`.
  const sqlite = process.getBuiltinModule('node:sqlite') as typeof import('node:sqlite') | undefined
  if (sqlite === undefined) return []
  // The classes of the iterator and the tag store are not exported.
  using database = new sqlite.DatabaseSync(':memory:')
  const statement = database.prepare('select 1')
  return [database, statement, statement.iterate(), database.createTagStore()].map(Object.getPrototypeOf)
}

function getAddonPrototypes(file: string, addon: NodeJS.Module | undefined): object[] {
  if (!BETTER_SQLITE3_ADDON.test(file)) return []
  return ['Database', 'Statement', 'StatementIterator'].flatMap((name) => addon?.exports[name]?.prototype ?? [])
}

/** Patches `node:sqlite`, and each copy of better-sqlite3 that is loaded now or later. */
export function patchSyncDrivers(): Disposable {
  const patches = new DisposableStack()
  const patchPrototypes = (getPrototypes: () => object[]) =>
    runSafely(() => {
      for (const prototype of getPrototypes())
        for (const name of QUERY_METHODS) patches.defer(patchMethod(prototype, name, keepCallerOnStack))
    })
  patchPrototypes(getNodeSqlitePrototypes)
  // Every `require` has the same cache. An ESM bundle has no `__filename` to create one from.
  const modules = Object.entries(createRequire(process.execPath).cache)
  patchPrototypes(() => modules.flatMap(([file, addon]) => getAddonPrototypes(file, addon)))
  // Not the `module.require` channel: a subscriber slows every `require` and adds frames to its errors.
  const wrapDlopen = (dlopen: AnyFunction): AnyFunction =>
    function (...args) {
      const result = Reflect.apply(dlopen, this, args)
      if (!patches.disposed) patchPrototypes(() => getAddonPrototypes(String(args[1]), args[0] as NodeJS.Module))
      return result
    }
  patches.defer(patchMethod(process, 'dlopen', wrapDlopen))
  return patches
}
