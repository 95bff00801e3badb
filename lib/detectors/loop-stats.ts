// The loop's figures over time. A beat is added once, when its figures are final, and nothing corrects it later.

import { toHotspot } from '../analysis/hotspots'
import type { Route } from '../instrumentation/context/owner'
import type { Beat } from '../instrumentation/loop/heartbeat'
import type { RouteTime } from '../instrumentation/loop/trace-buffer'
import { RollingHistogram } from '../instrumentation/rolling-histogram'
import type { Finding, GcTotals } from '../model/finding'
import { round, sumBy, sumMs } from '../model/math'
import type { Percentiles, Snapshot } from '../model/snapshot'
import type { WeightedStack } from '../model/stall-trace'
import { type RouteStats, RouteTotals, summarizeRoute } from './route-totals'

export interface BeatUsage extends Pick<Beat, 'start' | 'end' | 'weight'> {
  lagMs: number
  /** They sum to the loop's busy time. Those of a stall have their samples. */
  routeTimes: (RouteTime & { samples?: WeightedStack[] })[]
  /** The process was suspended or at a breakpoint. */
  stoppedMs?: number
  /** The plugin's own time in a stall. */
  selfMs?: number
}

/** The beats that became final between two ticks, which are about a second apart. */
export interface IntervalStats {
  end: number
  /** Without the time in which the process was stopped. */
  durationMs: number
  busyMs: number
  blockedMs: number
  stoppedMs: number
  lag: Percentiles
  lagValuesMs: number[]
  gc: GcTotals
  /** Requests and jobs, costliest first. */
  routes: RouteStats[]
  background: RouteStats[]
}

const WINDOW_MS = 60_000
/** Enough to rank the costliest. It bounds the window's memory for an app with thousands of routes. */
const MAX_ROUTES_PER_INTERVAL = 100
const MAX_SNAPSHOT_ROUTES = 20
/** A less busy loop is sampled only in its stalls: most requests for a stack would find it idle. */
const PROFILING_UTILIZATION = 0.1
/** Sampling begins within a tenth of a second of heavy load, and bridges shorter gaps in it. */
const UTILIZATION_TIME_CONSTANT_MS = 500

const createTotals = () => ({ durationMs: 0, busyMs: 0, blockedMs: 0, stoppedMs: 0 })

export class LoopStats {
  readonly #lag = new RollingHistogram()
  #intervals: IntervalStats[] = []
  #totals = createTotals()
  #lagValuesMs: number[] = []
  #routes = new RouteTotals()
  /** An exponential moving average. */
  #utilization = 0

  /** Whether the loop is busy enough to be sampled without a stall. */
  get isProfiling(): boolean {
    return this.#utilization > PROFILING_UTILIZATION
  }

  addBeat({ start, end, weight, lagMs, routeTimes, stoppedMs = 0 }: BeatUsage): void {
    const totals = this.#totals
    totals.durationMs += end - start - stoppedMs
    totals.busyMs += sumMs(routeTimes)
    totals.stoppedMs += stoppedMs
    for (let index = 0; index < weight; index++) {
      // The beats that an idle loop skipped would have been on time.
      const valueMs = index === 0 ? lagMs : 0
      this.#lag.record(valueMs)
      this.#lagValuesMs.push(valueMs)
    }
    for (const { route, ms, count, samples } of routeTimes) {
      const sampledMs = this.isProfiling || samples?.length ? ms : 0
      this.#routes.add({ route, ms, count, sampledMs, hotspots: samples?.map(toHotspot), sampleCount: samples?.length })
    }
    const factor = 1 - Math.exp((start - end) / UTILIZATION_TIME_CONSTANT_MS)
    this.#utilization += (sumMs(routeTimes) / (end - start || 1) - this.#utilization) * factor
  }

  /** A sample of a beat that was no stall. */
  addSample(route: Route, sample: WeightedStack): void {
    this.#routes.add({
      route,
      hotspots: [toHotspot(sample)],
      sampleCount: 1,
      sampledMs: this.isProfiling ? 0 : sample.ms
    })
  }

  onFinding({ kind, durationMs }: Finding): void {
    if (kind === 'block') this.#totals.blockedMs += durationMs
  }

  /** The figures since the last tick. */
  getCurrent(end: number, gc: GcTotals = { count: 0, totalMs: 0 }): Omit<IntervalStats, 'lag'> {
    const { routes = [], background = [] } = Object.groupBy(this.#routes.list(), ({ route }) =>
      route.appId === 0 ? 'background' : 'routes'
    )
    return { end, ...this.#totals, lagValuesMs: this.#lagValuesMs, gc, routes, background }
  }

  tick(end: number, gc: GcTotals): IntervalStats {
    const interval = { ...this.getCurrent(end, gc), lag: this.#lag.tick() }
    this.#intervals = this.#intervals.filter((earlier) => end - earlier.end < WINDOW_MS - 1000)
    this.#intervals.push({ ...interval, lagValuesMs: [], routes: interval.routes.slice(0, MAX_ROUTES_PER_INTERVAL) })
    this.#totals = createTotals()
    this.#lagValuesMs = []
    this.#routes = new RouteTotals()
    return interval
  }

  /** @param pendingLagMs The lag of a stall that has not been added yet. */
  read(
    pendingLagMs: number,
    appId?: number
  ): Pick<Snapshot, 'windowMs' | 'lag' | 'utilization' | 'blockedShare' | 'gc' | 'routes'> {
    const intervals = [...this.#intervals, this.getCurrent(0)]
    const sum = (getValue: (interval: (typeof intervals)[number]) => number) => sumBy(intervals, getValue)
    const [windowMs, busyMs] = [sum(({ durationMs }) => durationMs), sum((interval) => interval.busyMs)]
    const toShare = (ms: number, totalMs: number) => (totalMs > 0 ? round(Math.min(1, ms / totalMs), 4) : 0)
    const ownRoutes = intervals.flatMap(({ routes }) => routes).filter(({ route }) => route.appId === appId)
    const routes = new RouteTotals().addAll(ownRoutes).list().slice(0, MAX_SNAPSHOT_ROUTES)
    const lag = this.#lag.read()
    return {
      windowMs: Math.round(windowMs),
      lag: { ...lag, maxMs: Math.max(lag.maxMs, round(pendingLagMs, 2)) },
      utilization: toShare(busyMs, windowMs),
      blockedShare: toShare(
        sum(({ blockedMs }) => blockedMs),
        windowMs
      ),
      gc: { count: sum(({ gc }) => gc.count), totalMs: round(sum(({ gc }) => gc.totalMs)) },
      routes: routes.map((stats) => ({ ...summarizeRoute(stats), share: toShare(stats.ms, busyMs) }))
    }
  }
}
