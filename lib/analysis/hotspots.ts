// Ranks the functions and libraries that a route's loop time went to.

import { isAppFrame } from '../model/frames'
import { rankBy, round, sumMs } from '../model/math'
import type { WeightedStack } from '../model/stall-trace'
import type { CodeHotspot } from '../model/summary'
import { findLibrary } from './library'
import { getAppFrames } from './profile'

/** Enough to rank the costliest. It bounds the memory of a route with thousands of functions. */
const MAX_HOTSPOTS = 50
const MAX_REPORTED = 3
/** A smaller share of a route's samples is within their sampling error. */
const MIN_SHARE = 0.03

/** The app's innermost function, and the library that it was calling. */
export function toHotspot({ ms, stack, isApproximate }: WeightedStack): CodeHotspot {
  const [frame] = getAppFrames(stack)
  const library = findLibrary([{ ms: 1, stack }])
  // A native call inside a library is that library's time, and leaves no doubt about the line that called it.
  const isNative = isApproximate === true && (library === undefined || stack.findIndex(isAppFrame) === 0)
  const origin = frame && (isNative ? { ...frame, approximate: true as const } : frame)
  return { ms, ...(origin && { origin }), ...(library && !isNative && { library }), ...(isNative && { native: true }) }
}

const getFunctionKey = ({ origin, library, native }: CodeHotspot) =>
  `${library?.package}\n${native}\n${origin?.function}\n${origin?.file}`

const getLineKey = (hotspot: CodeHotspot) =>
  `${getFunctionKey(hotspot)}\n${hotspot.origin?.line}\n${JSON.stringify(hotspot.library)}`

export const mergeHotspots = (hotspots: CodeHotspot[]): CodeHotspot[] => {
  const ranked = rankBy(hotspots, getLineKey)
  // Past the limit only the time is kept, so that the shares of the others stay true.
  const restMs = sumMs(ranked.splice(MAX_HOTSPOTS))
  return restMs > 0 ? [...ranked, { ms: restMs }] : ranked
}

export function scaleHotspots(hotspots: CodeHotspot[], totalMs: number): CodeHotspot[] {
  const factor = totalMs / (sumMs(hotspots) || 1)
  return hotspots.map((hotspot) => ({ ...hotspot, ms: hotspot.ms * factor }))
}

/** The costliest few functions, each at its costliest line, with their shares of the samples applied to `totalMs`. */
export function selectHotspots(hotspots: CodeHotspot[], totalMs: number): CodeHotspot[] {
  const lines = rankBy(scaleHotspots(hotspots, totalMs), getLineKey)
  // A deep stack loses its outer frames, and with them the app's call of the library.
  const located = lines.map((hotspot) => {
    const isSameLibrary = ({ origin, library }: CodeHotspot) => origin && library?.package === hotspot.library?.package
    return hotspot.library && !hotspot.origin ? { ...(lines.find(isSameLibrary) ?? hotspot), ms: hotspot.ms } : hotspot
  })
  return rankBy(located, getFunctionKey)
    .filter(({ ms }) => ms > totalMs * MIN_SHARE)
    .slice(0, MAX_REPORTED)
    .map((hotspot) => ({ ...hotspot, ms: round(hotspot.ms) }))
}
