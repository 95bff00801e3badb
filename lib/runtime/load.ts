// A thread has one loop, so it needs one monitor however often we are loaded, as by a preload and again by the app.

import { runInThisContext } from 'node:vm'
import { PACKAGE_DIRECTORY } from '../model/paths'

const host = runInThisContext('process') as NodeJS.Process
const isInSandbox = runInThisContext('globalThis') !== globalThis

/**
 * Loads a module that has state. A sandbox has its own globals, clocks that may be fake, and a `require` that
 * can stop working, so there the module is loaded outside it.
 * @param path From the package's build directory.
 * @param loadHere The same as a plain `require`, which a bundler can follow.
 */
export function loadOutsideSandbox<Module>(path: string, loadHere: () => Module): Module {
  if (!isInSandbox || PACKAGE_DIRECTORY === undefined) return loadHere()
  return host.getBuiltinModule('node:module').createRequire(PACKAGE_DIRECTORY)(`./${path}`) as Module
}
