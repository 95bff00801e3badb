// Attributes stack samples to a dependency: its package, the function that was called, and its hot function.

import type { Frame, Library } from '../model/finding'
import { ANONYMOUS, getPackageName, isAppFrame, isBetweenMicrotasks } from '../model/frames'
import { rankBy, sumBy, sumMs } from '../model/math'
import type { WeightedStack } from '../model/stall-trace'

/** Packages that only dispatch to other code. OpenTelemetry's SDKs and exporters do their own work, and are not listed. */
const DISPATCHER_PACKAGE =
  /^(fastify|fastify-plugin|avvio|find-my-way|light-my-request|graceful-fs|tslib|@opentelemetry\/(api|core|context-|instrumentation).*)$/
/** A tracer runs the traced callback inside this function. */
const DISPATCHER_FUNCTION = /(^|\.)startActiveSpan$/
/** Building blocks of other packages. The package that calls one identifies the work better. */
const UTILITY_PACKAGE =
  /^(lodash(\..*|-es)?|underscore|ramda|rxjs|reflect-metadata|bluebird|core-js|readable-stream|semver|@opentelemetry\/otlp-.*)$/
/** The share of the time that a library, or its hot function, needs. Below 0.5, so that an even split gives a stable result. */
const MIN_SHARE = 0.4
/** The part of that minimum which must come from exact samples. */
const MIN_EXACT_SHARE = 0.4

/** One package's part of one stack. */
interface PackageSample {
  ms: number
  package: string
  /** The names of its functions, innermost first. */
  functions: string[]
  /** Its outermost named function. Unknown when the stack is truncated. */
  entry: string | undefined
  /** 0 for the innermost package. */
  depth: number
}

interface DepthSample {
  ms: number
  depth: number
}

const getMeanDepth = (samples: DepthSample[]) => sumBy(samples, ({ ms, depth }) => ms * depth) / sumMs(samples)

function getWorkingPackage(frame: Frame): string | undefined {
  const name = getPackageName(frame)
  return name === undefined || DISPATCHER_PACKAGE.test(name) || DISPATCHER_FUNCTION.test(frame.function)
    ? undefined
    : name
}

/** The packages inside the app's innermost frame. If the stack has an app frame, only the package that it called. */
function splitByPackage({ ms, stack, isTruncated }: WeightedStack): PackageSample[] {
  const appDepth = stack.findIndex(isAppFrame)
  const hasCaller = appDepth >= 0
  const functionsByPackage = new Map<string, string[]>()
  for (const frame of hasCaller ? stack.slice(0, appDepth) : stack) {
    const name = getWorkingPackage(frame)
    if (name === undefined) continue
    const functions = functionsByPackage.get(name) ?? []
    if (frame.function !== ANONYMOUS) functions.push(frame.function)
    // Reinsert the key, so that packages are ordered by their outermost frame.
    functionsByPackage.delete(name)
    functionsByPackage.set(name, functions)
  }
  return [...functionsByPackage].slice(hasCaller ? -1 : 0).map(([name, functions], depth) => ({
    ms,
    package: name,
    functions,
    entry: hasCaller || !isTruncated ? functions.at(-1) : undefined,
    depth
  }))
}

/** The innermost function with `MIN_SHARE` of the package's time, callees included. Self time is too scattered to be stable. */
function findHotFunction(samples: PackageSample[]): string | undefined {
  const calls = samples.flatMap(({ ms, functions }) =>
    Array.from(new Set(functions), (name, depth) => ({ ms, name, depth }))
  )
  const minMs = sumMs(samples) * MIN_SHARE
  const [innermost] = [...Map.groupBy(calls, ({ name }) => name).values()]
    .filter((group) => sumMs(group) > minMs)
    .sort((a, b) => getMeanDepth(a) - getMeanDepth(b))
  return innermost?.[0]?.name
}

/** The innermost package that was on the stack for most of the time. */
export function findLibrary(stacks: WeightedStack[]): Library | undefined {
  // Promise overhead has no package frame, and belongs to whichever code created the promises.
  const minMs = sumMs(stacks.filter(({ stack }) => !isBetweenMicrotasks(stack))) * MIN_SHARE
  // An approximate sample is taken after a native call has returned, so it counts only if exact samples agree with it.
  const exactSamples = stacks.filter(({ isApproximate }) => !isApproximate).flatMap(splitByPackage)
  const exactByPackage = Map.groupBy(exactSamples, (sample) => sample.package)
  const isUtility = (name: string) => Number(UTILITY_PACKAGE.test(name))
  const [best] = [...Map.groupBy(stacks.flatMap(splitByPackage), (sample) => sample.package)]
    .map(([name, samples]) => ({ name, samples, ms: sumMs(samples), depth: getMeanDepth(samples) }))
    .filter(({ name, ms }) => ms > minMs && sumMs(exactByPackage.get(name) ?? []) > minMs * MIN_EXACT_SHARE)
    .sort((a, b) => isUtility(a.name) - isUtility(b.name) || Math.round(a.depth - b.depth) || b.ms - a.ms)
  if (best === undefined) return undefined
  const samplesWithEntry = best.samples.filter(({ entry }) => entry !== undefined)
  const entry = rankBy(samplesWithEntry, (sample) => sample.entry)[0]?.entry
  const hotFunction = findHotFunction(best.samples)
  return {
    package: best.name,
    ...(entry !== undefined && { function: entry }),
    ...(hotFunction !== undefined && hotFunction !== entry && { hotFunction })
  }
}
