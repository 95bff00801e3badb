import { getApiCall } from '../model/api-calls'
import { getPackageFrames } from '../model/callers'
import type { Finding, Frame, Library, Origin } from '../model/finding'
import { ANONYMOUS, getPackageName, isAppFrame } from '../model/frames'
import { getShare, rankBy, round, sumBy, sumMs } from '../model/math'
import type { WeightedStack } from '../model/stall-trace'
import { findLibrary } from './library'

export type StackSummary = Pick<Finding, 'origin' | 'library' | 'call' | 'stack' | 'hotspots'>

const MAX_HOTSPOTS = 5
const WHOLE_HOTSPOTS = 2
/** The app's code must have this much of a burst's time to be named. */
const MIN_BURST_SHARE = 0.15

const getFunctionKey = (frame: Frame) => `${frame.function}\n${frame.file}`
const getLineKey = (frame: Frame) => `${frame.line}\n${frame.function}\n${frame.file}`
const getStackKey = ({ stack }: WeightedStack) => stack.map(getLineKey).join()

/** A nameless callback that is written on the line which calls it counts as the function around it. */
export const getAppFrames = (stack: Frame[]): Frame[] =>
  stack.filter(isAppFrame).filter((frame, depth, frames) => {
    const caller = frames[depth + 1]
    return frame.function !== ANONYMOUS || caller?.line !== frame.line || caller.file !== frame.file
  })

/**
 * The innermost function of the app that was on the stack for most of the time, at its costliest line. A handler that
 * spreads its time over many helpers is thus the origin itself.
 */
function findOrigin(stacks: WeightedStack[]): Origin | undefined {
  const known = stacks
    .map((each) => ({ ...each, frames: getAppFrames(each.stack) }))
    // A stack that recursion has cut short does not say that the app's code was absent.
    .filter(({ frames, isTruncated }) => frames.length > 0 || !isTruncated)
  const visits = known.flatMap(({ ms, frames, isApproximate }) => {
    const innermost = new Map(
      frames.map((frame, depth) => [getFunctionKey(frame), { ms, frame, depth }] as const).reverse()
    )
    return [...innermost].map(([key, visit]) => ({ key, ...visit, isApproximate: isApproximate && visit.depth === 0 }))
  })
  const halfMs = sumMs(known) / 2
  const ranked = rankBy(visits, ({ key }) => key)
  let candidates = ranked.filter(({ ms }) => ms > halfMs)
  // Steps with no frame in common, as in a chain of callbacks: the largest, if the app's code ran most of the time.
  if (candidates.length === 0 && sumMs(known.filter(({ frames }) => frames.length > 0)) > halfMs) {
    candidates = ranked.filter(({ ms }) => ms === ranked[0]?.ms)
  }
  const [own] = candidates
    .map(({ key }) => visits.filter((visit) => visit.key === key))
    .sort((a, b) => getMeanDepth(a) - getMeanDepth(b))
  const frame = own && rankBy(own, ({ frame }) => frame.line)[0]?.frame
  if (own === undefined || frame === undefined) return undefined
  const atLine = own.filter((visit) => visit.frame.line === frame.line)
  return getShare(atLine, ({ isApproximate }) => isApproximate === true) > 0.5 ? { ...frame, approximate: true } : frame
}

const getMeanDepth = (visits: { ms: number; depth: number }[]) =>
  sumBy(visits, ({ ms, depth }) => ms * depth) / sumMs(visits)

/** Time inside a library scatters over many stacks. Past the costliest few, each is cut back to the app's call. */
function condenseHotspots(hotspots: WeightedStack[]): WeightedStack[] {
  const rest = hotspots
    .slice(WHOLE_HOTSPOTS)
    .map(({ ms, stack }) => ({ ms, stack: stack.slice(Math.max(0, stack.findIndex(isAppFrame))) }))
  return rankBy([...hotspots.slice(0, WHOLE_HOTSPOTS), ...rest], getStackKey).slice(0, MAX_HOTSPOTS)
}

const isInside = (library: Library, { stack }: WeightedStack) =>
  getPackageFrames(stack).some((frame) => getPackageName(frame) === library.package)

/** Much of a burst goes to sending its replies, so the app's part of it is looked at alone. */
function findBurstOrigin(stacks: WeightedStack[]): Origin | undefined {
  const own = stacks.filter(({ stack }) => stack.some(isAppFrame))
  return findOrigin(sumMs(own) > sumMs(stacks) * MIN_BURST_SHARE ? own : stacks)
}

/** Says where the time went. What the stacks do not show is left out. */
export function summarizeStacks(samples: WeightedStack[], isBurst = false): StackSummary {
  const stacks = rankBy(samples, ({ stack }) => stack).filter(({ ms }) => ms > 0)
  const library = findLibrary(stacks)
  const isMostlyTruncated =
    getShare(stacks, ({ isTruncated, stack }) => isTruncated === true && !stack.some(isAppFrame)) > 0.5
  const located = stacks.flatMap((each) => {
    // A native call inside the library leaves no doubt about the line that called the library.
    if (library && isInside(library, each)) return { ...each, isApproximate: false }
    // Only the library's other stacks can stand in for the callers that its truncated ones have lost.
    return library && isMostlyTruncated ? [] : each
  })
  const origin = isBurst ? findBurstOrigin(located) : findOrigin(located)
  const visible = stacks.filter(({ stack }) => stack.length > 0).map(({ ms, stack }) => ({ ms, stack }))
  const hotspots = rankBy(visible, getStackKey)
  const originKey = origin && getLineKey(origin)
  const dominant = hotspots.find(
    ({ stack }) => originKey === undefined || stack.some((frame) => getLineKey(frame) === originKey)
  )
  const [top] = rankBy(
    stacks.map(({ ms, stack, call }) => ({ ms, call: call ?? getApiCall(stack) })),
    ({ call }) => call
  )
  return {
    ...(origin && { origin }),
    ...(library && { library }),
    ...(top?.call !== undefined && top.ms > sumMs(stacks) / 2 && { call: top.call }),
    ...(dominant && {
      stack: dominant.stack,
      hotspots: condenseHotspots(hotspots).map(({ ms, stack }) => ({ ms: round(ms), stack }))
    })
  }
}
