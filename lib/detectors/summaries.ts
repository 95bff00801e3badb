import { createHistogram } from 'node:perf_hooks'
import { BACKGROUND_ROUTE } from '../instrumentation/context/owner'
import { FORMAT_VERSION } from '../model/finding'
import { round, sumBy, sumMs } from '../model/math'
import { addToRemainder, type RouteSummary, type Summary } from '../model/summary'
import type { Detector } from './detector'
import type { IntervalStats } from './loop-stats'
import { RouteTotals, summarizeRoute } from './route-totals'

export interface SummaryDependencies {
  appId: number
  getIntervalMs(): number | false
  getEpochTime(): number
}

/** With three hotspots each, this many fit in a log line. */
const MAX_ROUTES = 10
/** With no request or job, a loop that is less busy than this has done no work worth a line. */
const MIN_UTILIZATION = 0.05
/** Ticks are about a second apart, so the nearest one ends a period. */
const TICK_TOLERANCE_MS = 500

const createPeriod = () => ({
  durationMs: 0,
  busyMs: 0,
  maxLagMs: 0,
  gc: { count: 0, totalMs: 0 },
  routes: new RouteTotals()
})

/** One Fastify instance's summaries of how the loop was used. */
export class Summaries implements Detector {
  readonly #dependencies: SummaryDependencies
  readonly #emit: (summary: Summary) => void
  /** In microseconds. Two figures give 1% precision. */
  #lag: ReturnType<typeof createHistogram> | undefined
  #period = createPeriod()

  constructor(dependencies: SummaryDependencies, emit: (summary: Summary) => void) {
    this.#dependencies = dependencies
    this.#emit = emit
  }

  tick(interval: Omit<IntervalStats, 'lag'>): void {
    const intervalMs = this.#dependencies.getIntervalMs()
    if (intervalMs === false) return this.#reset()
    const period = this.#period
    period.durationMs += interval.durationMs
    period.busyMs += interval.busyMs
    period.gc.count += interval.gc.count
    period.gc.totalMs += interval.gc.totalMs
    period.routes.addAll(interval.routes).addAll(interval.background)
    this.#lag ??= createHistogram({ figures: 2 })
    for (const ms of interval.lagValuesMs) {
      this.#lag.record(Math.max(1, Math.round(ms * 1000)))
      period.maxLagMs = Math.max(period.maxLagMs, ms)
    }
    if (period.durationMs >= intervalMs - TICK_TOLERANCE_MS) this.#emitSummary()
  }

  /** Reports the unfinished period, with the unfinished `interval`. */
  finish(interval: Omit<IntervalStats, 'lag'>): void {
    this.tick(interval)
    this.#emitSummary()
  }

  #emitSummary(): void {
    const { durationMs, busyMs, maxLagMs, gc, routes } = this.#period
    const getPercentileMs = (percentile: number) =>
      round(Math.min(maxLagMs, (this.#lag?.percentile(percentile) ?? 0) / 1000), 2)
    const lag = { p50Ms: getPercentileMs(50), p99Ms: getPercentileMs(99), maxMs: round(maxLagMs, 2) }
    const rows = this.#listRows(routes)
    this.#reset()
    const utilization = Math.min(1, busyMs / durationMs)
    if (!(utilization > MIN_UTILIZATION || (durationMs > 0 && rows.some(({ count }) => count > 0)))) return
    this.#emit({
      version: FORMAT_VERSION,
      time: this.#dependencies.getEpochTime(),
      durationMs: Math.round(durationMs),
      utilization: round(utilization, 4),
      lag,
      gc: { count: gc.count, totalMs: round(gc.totalMs) },
      routes: rows
    })
  }

  #listRows(totals: RouteTotals): RouteSummary[] {
    const all = totals.list()
    const named = all.filter(({ route }) => route.appId === this.#dependencies.appId).slice(0, MAX_ROUTES)
    const listed = [...named, ...all.filter(({ route }) => route === BACKGROUND_ROUTE)]
    const rows = all.filter((stats) => listed.includes(stats)).map(summarizeRoute)
    // The routes of other instances are in the remainder too.
    const rest = all.filter((stats) => !listed.includes(stats))
    if (rest.length > 0) addToRemainder(rows, { count: sumBy(rest, ({ count }) => count), loopMs: sumMs(rest) })
    return rows
  }

  #reset(): void {
    this.#period = createPeriod()
    this.#lag?.reset()
  }
}
