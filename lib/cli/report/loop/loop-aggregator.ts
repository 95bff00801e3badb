import { round, sumBy } from '../../../model/math'
import { OTHER_ROUTES, type RouteSummary, type Summary } from '../../../model/summary'
import { matchesWorkName } from '../filter'
import {
  BUSY_UTILIZATION,
  type Buckets,
  type Filter,
  type LoopPoint,
  type LoopUsage,
  type Period,
  roundMs,
  type Writer
} from '../model'
import { Timeline } from '../timeline'
import { type BusyLoop, BusyPeriods } from './busy-loop'
import { formatLoopSubject, isRemainder, RouteAggregator } from './route-aggregator'

/** Clients choose operation names, so their number is unbounded. Past this, the cheaper half joins the remainder. */
const MAX_ROUTES = 1000
/** The summary logged on close may cover a few milliseconds, in which any work is 100% utilization. */
const MIN_PEAK_DURATION_MS = 500

/** Aggregates summaries, in any order and in bounded memory. */
export class LoopAggregator {
  readonly #filter: Filter
  readonly #routes = new Map<string, RouteAggregator>()
  readonly #busy = new BusyPeriods()
  /** Its `ms` is the summaries' duration, and its `peak` their p99 lag. */
  readonly #coverage = new Timeline()
  /** Its `ms` is loop time, and its `peak` utilization. */
  readonly #load = new Timeline()
  readonly #totals = { summaries: 0, durationMs: 0, loopMs: 0, requests: 0 }
  readonly #lag = { p99Ms: 0, maxMs: 0 }
  readonly #gc = { count: 0, totalMs: 0 }
  #remainderCount = 0
  #peak: LoopUsage['peak'] | undefined

  constructor(filter: Filter) {
    this.#filter = filter
  }

  get period(): Period | undefined {
    return this.#coverage.period
  }

  /** Returns false if the summary is empty, or began outside the filter's period. */
  add(summary: Summary, writer: Writer): boolean {
    const { time, durationMs, lag, gc, routes } = summary
    const { since = -Infinity, until = Infinity } = this.#filter
    const period = { from: time - durationMs, to: time }
    if (durationMs < 1 || period.from < since || period.from >= until) return false

    const utilization = Math.min(1, summary.utilization)
    const loopMs = utilization * durationMs
    const peak = durationMs >= MIN_PEAK_DURATION_MS ? utilization : 0
    const isBusy = peak >= BUSY_UTILIZATION
    this.#totals.summaries++
    this.#totals.durationMs += durationMs
    this.#totals.loopMs += loopMs
    this.#totals.requests += sumBy(routes, ({ count }) => count)
    this.#lag.p99Ms = Math.max(this.#lag.p99Ms, lag.p99Ms)
    this.#lag.maxMs = Math.max(this.#lag.maxMs, lag.maxMs)
    this.#gc.count += gc.count
    this.#gc.totalMs += gc.totalMs
    this.#coverage.add(period, durationMs, lag.p99Ms)
    this.#load.add(period, loopMs, peak)
    if (isBusy) this.#busy.add(summary, period, loopMs)
    if (peak > 0) this.#updatePeak({ utilization, ...period, ...writer })
    this.#addRoutes(summary, isBusy)
    return true
  }

  getBusyLoop(buckets: Buckets, stalledMs: number[]): BusyLoop | undefined {
    return this.#busy.toBusyLoop([...this.#routes.values()], buckets, stalledMs)
  }

  toUsage(buckets: Buckets): LoopUsage | undefined {
    const { period } = this
    if (period === undefined) return undefined
    const { durationMs, loopMs } = this.#totals
    const utilization = round(loopMs / durationMs, 4)
    return {
      period,
      ...this.#totals,
      durationMs: roundMs(durationMs),
      loopMs: roundMs(loopMs),
      utilization,
      peak: this.#peak ?? { utilization, ...period },
      busyMs: roundMs(this.#busy.durationMs),
      lag: this.#lag,
      gc: { count: this.#gc.count, totalMs: roundMs(this.#gc.totalMs) },
      routes: this.#getRankedRoutes().map(([, route]) => route.toRoute(loopMs, this.#remainderCount)),
      series: this.#getSeries(buckets)
    }
  }

  /** The earliest of equal peaks is kept, so that the order of the input does not matter. */
  #updatePeak(candidate: LoopUsage['peak']): void {
    const { utilization = 0, from = 0 } = this.#peak ?? {}
    if ((candidate.utilization - utilization || from - candidate.from) > 0) this.#peak = candidate
  }

  #addRoutes({ routes, time }: Summary, isBusy: boolean): void {
    const hasRemainder = routes.some(isRemainder)
    if (hasRemainder) this.#remainderCount++
    for (const row of routes.filter((each) => matchesWorkName(this.#filter, each))) {
      const route = this.#addRow(row, time, isBusy ? row.loopMs : 0)
      if (hasRemainder) route.listedWithRemainderCount++
    }
    if (this.#routes.size > MAX_ROUTES) this.#evictCheaperHalf()
  }

  #addRow(row: RouteSummary, time: number, busyLoopMs: number): RouteAggregator {
    const route = this.#routes.getOrInsertComputed(formatLoopSubject(row), () => new RouteAggregator(row))
    route.add(row, time)
    route.busyLoopMs += busyLoopMs
    return route
  }

  #evictCheaperHalf(): void {
    const named = this.#getRankedRoutes().filter(([, { work }]) => !isRemainder(work))
    for (const [key, { count, loopMs, busyLoopMs }] of named.slice(MAX_ROUTES / 2)) {
      this.#routes.delete(key)
      this.#addRow({ route: OTHER_ROUTES, count, loopMs, hotspots: [] }, 0, busyLoopMs)
    }
    // An evicted route that appears again must be `partial`, so an eviction counts as a summary with a remainder.
    this.#remainderCount++
    for (const route of this.#routes.values()) route.listedWithRemainderCount++
  }

  #getRankedRoutes() {
    return [...this.#routes].sort(([keyA, a], [keyB, b]) => b.loopMs - a.loopMs || keyA.localeCompare(keyB, 'en'))
  }

  #getSeries(buckets: Buckets): LoopPoint[] {
    const loadCells = this.#load.toCells(buckets)
    return this.#coverage.toCells(buckets).flatMap((coverage, bucket) => {
      const load = loadCells[bucket]
      if (!coverage?.ms || !load) return []
      const utilization = round(load.ms / coverage.ms, 4)
      const { from, to, peak: lagP99Ms } = coverage
      return { from, to, utilization, peakUtilization: load.peak || utilization, lagP99Ms }
    })
  }
}
