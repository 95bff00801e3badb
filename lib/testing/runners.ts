// Identifies the stack frames and module loaders of test runners.

import { createRequire } from 'node:module'
import { getPackageFrames, isInPackage } from '../model/callers'
import type { Frame } from '../model/finding'
import { getPackageName, isLoaderFrame } from '../model/frames'

/** These packages read sources and source maps to format an assertion or a `console.log`. Mock packages are excluded. */
const RUNNER_PACKAGE =
  /^(@jest\/(console|source-map)|jest-message-util|@tapjs\/(core|stack|asserts)|(@cspotcode\/)?source-map-support)$/
const RUNNER_LOADER =
  /[\\/](@jest[\\/]transform[\\/].*|vite[\\/].*module-runner\.js|vitest[\\/].*(module-evaluator|(ModuleRunner|[\\/]vm)\.[\w-]+)\.js)$/
/** The number of package frames above a sync call that are searched for a runner. */
const CALLER_FRAMES = 3

/** Matches the module loaders of Node, Jest and Vitest. */
export const isLoadingFrame = (frame: Frame): boolean =>
  isLoaderFrame(frame) ||
  RUNNER_LOADER.test(frame.file) ||
  // Its other functions, such as `jest.runAllTimers`, call the app's code.
  (getPackageName(frame) === 'jest-runtime' && /require|import|load|module/i.test(frame.function))

export const isTestRunnerCall = (stack: Frame[]): boolean =>
  stack.some(isLoadingFrame) || getPackageFrames(stack).slice(0, CALLER_FRAMES).some(isInPackage(RUNNER_PACKAGE))

/** Returns the prototype of the class that implements Jest's `require`, if Jest runs in this thread. */
export function getJestRuntimePrototype(): object | undefined {
  if (process.env.JEST_WORKER_ID === undefined) return undefined
  const { cache } = createRequire(__filename)
  const file = Object.keys(cache).find((path) => /[\\/]jest-runtime[\\/]build[\\/]index\.js$/.test(path))
  return (cache[file ?? '']?.exports as { default?: Function } | undefined)?.default?.prototype
}

/** Returns Vitest's module loader, if Vitest runs tests in `realm`. */
export const getVitestModuleRunner = (realm: object): object | undefined =>
  (realm as { __vitest_mocker__?: { moduleRunner?: object } }).__vitest_mocker__?.moduleRunner
