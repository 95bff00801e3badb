import type { Frame } from './finding'
import { getPackageName, isAppFrame, isFsWrapperFrame, isLoaderFrame, isNodeFrame, isOwnFrame } from './frames'

/** Who made a sync call. Only the first two are ever reported. `node` takes in module loaders, and ourselves. */
export type Caller = 'app' | 'dependency' | 'logger' | 'node'

/** A package's own quick look at a file is not something that the app can fix. */
export const DEPENDENCY_GRACE_MS = 1

const LOGGER_PACKAGE = /^(pino|sonic-boom|thread-stream)$/
/** They read source files and maps to describe an error. */
const NODE_DIAGNOSTICS = /^node:(assert|internal\/(assert|errors\/|source_map))/
const SOURCE_MAP_PACKAGE = /^(@cspotcode\/)?source-map-support$/

export const isInPackage = (names: RegExp) => (frame: Frame) => names.test(getPackageName(frame) ?? '')

/** The frames of the packages between a call and the app's code, innermost first. */
export function getPackageFrames(stack: Frame[]): Frame[] {
  const appDepth = stack.findIndex(isAppFrame)
  return (appDepth < 0 ? stack : stack.slice(0, appDepth)).filter(
    (frame) => !isNodeFrame(frame) && !isOwnFrame(frame) && !isFsWrapperFrame(frame)
  )
}

export function classifyCaller(stack: Frame[]): Caller {
  const packages = getPackageFrames(stack)
  const caller = packages[0] ?? stack.find(isAppFrame)
  if (caller === undefined || stack.some(isLoaderFrame)) return 'node'
  const below = stack.slice(0, stack.indexOf(caller))
  // A wrapper of another installed copy of this package is not the caller.
  if (below.some((frame) => (isOwnFrame(frame) && !isFsWrapperFrame(frame)) || NODE_DIAGNOSTICS.test(frame.file)))
    return 'node'
  if (isInPackage(SOURCE_MAP_PACKAGE)(caller)) return 'node'
  if (stack.some(isInPackage(LOGGER_PACKAGE))) return 'logger'
  // With `readJsonSync` or `glob.sync` the app asked for the call, though a package made it.
  const isAskedFor = stack.some(isAppFrame) && /Sync$|(^|\.)sync$/.test(packages.at(-1)?.function ?? '')
  return packages.length === 0 || isAskedFor ? 'app' : 'dependency'
}
