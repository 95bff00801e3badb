import { getRouteShares, type RouteUsage } from '../analysis/shares'
import type { RouteShare } from '../model/finding'
import { getOverlapMs, sumMs, type TimeRange } from '../model/math'

type RouteHold = TimeRange & Pick<RouteUsage, 'route'>

/** Holds overlap slightly at each hand-off. Beyond this factor of the capacity, some belong to another pool. */
const MAX_OCCUPANCY = 1.1

export interface Occupancy {
  limit: number
  /** By share of hold time. Absent if the holds cannot all belong to this pool. */
  routes?: RouteShare[]
}

function getPeakConcurrency(holds: TimeRange[]): number {
  const ends = Float64Array.from(holds, ({ end }) => end).sort()
  const starts = Float64Array.from(holds, ({ start }) => start).sort()
  let peak = 0
  let endedCount = 0
  for (const [index, start] of starts.entries()) {
    while ((ends[endedCount] as number) <= start) endedCount++
    peak = Math.max(peak, index + 1 - endedCount)
  }
  return peak
}

/**
 * Describes the pool during `wait`. Returns undefined if it was mostly unoccupied: the wait was then for connections to
 * open, as after startup, and no holder caused it.
 *
 * @param knownLimit Default: the peak number of holders.
 */
export function getOccupancy(
  allHolds: RouteHold[],
  wait: TimeRange,
  knownLimit: number | undefined,
  waitMs: number
): Occupancy | undefined {
  const holds = allHolds.filter((hold) => getOverlapMs(hold, wait) > 0)
  const peak = getPeakConcurrency(holds)
  const limit = knownLimit ?? Math.max(1, peak)
  const usages = holds.map((hold) => ({ route: hold.route, ms: getOverlapMs(hold, wait) }))
  const [heldMs, durationMs] = [sumMs(usages), wait.end - wait.start]
  if (peak < limit / 2 || heldMs < (limit * Math.min(waitMs, durationMs)) / 2) return undefined
  return heldMs > limit * durationMs * MAX_OCCUPANCY ? { limit } : { limit, routes: getRouteShares(usages, heldMs) }
}
