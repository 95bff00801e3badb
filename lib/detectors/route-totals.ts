import { mergeHotspots, selectHotspots } from '../analysis/hotspots'
import type { Route } from '../instrumentation/context/owner'
import type { RouteTime } from '../instrumentation/loop/trace-buffer'
import { round } from '../model/math'
import type { CodeHotspot, RouteSummary } from '../model/summary'

export interface RouteStats extends RouteTime {
  /** The part of `ms` in which stacks were being sampled. */
  sampledMs: number
  sampleCount: number
  /** Their `ms` are the weights of the samples. */
  hotspots: CodeHotspot[]
}

/** Merging is deferred until a route has this many hotspots. */
const MERGE_FROM_LENGTH = 200
/** Fewer samples would rank a route's functions by chance. */
const MIN_SAMPLE_COUNT = 5

/** Sums the figures of each route. */
export class RouteTotals {
  readonly #totals = new Map<Route, RouteStats>()

  add({
    route,
    ms = 0,
    count = 0,
    sampledMs = 0,
    sampleCount = 0,
    hotspots
  }: Partial<RouteStats> & Pick<RouteStats, 'route'>): void {
    const total = this.#totals.getOrInsertComputed(route, () => ({
      route,
      ms: 0,
      count: 0,
      sampledMs: 0,
      sampleCount: 0,
      hotspots: []
    }))
    total.ms += ms
    total.count += count
    total.sampledMs += sampledMs
    total.sampleCount += sampleCount
    if (hotspots !== undefined && total.hotspots.push(...hotspots) > MERGE_FROM_LENGTH)
      total.hotspots = mergeHotspots(total.hotspots)
  }

  addAll(stats: RouteStats[]): this {
    for (const each of stats) this.add(each)
    return this
  }

  /** Costliest first. */
  list(): RouteStats[] {
    const totals = Array.from(this.#totals.values(), (total) => ({ ...total, ms: Math.max(0, total.ms) }))
    return totals.sort((a, b) => b.ms - a.ms)
  }
}

export const summarizeRoute = ({ route, ms, count, sampledMs, sampleCount, hotspots }: RouteStats): RouteSummary => ({
  ...route.name,
  count,
  loopMs: round(ms),
  // Samples of most of a route's time stand for all of it. Those of a few stalls stand only for themselves.
  hotspots: sampleCount < MIN_SAMPLE_COUNT ? [] : selectHotspots(hotspots, sampledMs > ms / 2 ? ms : sampledMs)
})
