import { sumBy } from '../../../model/math'
import type { CodeHotspot, Summary } from '../../../model/summary'
import { formatShare } from '../../format'
import type { Buckets, FixFirst, Period } from '../model'
import { Timeline } from '../timeline'
import { formatLoopSubject, isRemainder, type RouteAggregator } from './route-aggregator'

/** From this share of the loop time, allocation is a better target than the hottest function. */
const HIGH_GC_SHARE = 0.25

export interface BusyLoop {
  fixFirst: FixFirst
  /** Summed over all requests. */
  delayMs: number
}

/** Aggregates the summaries in which the loop was busy. */
export class BusyPeriods {
  durationMs = 0
  #loopMs = 0
  #gcMs = 0
  #queueingMs = 0
  readonly #timeline = new Timeline()

  add({ durationMs, gc, lag, routes }: Summary, period: Period, loopMs: number): void {
    this.durationMs += durationMs
    this.#loopMs += loopMs
    this.#gcMs += gc.totalMs
    // A request waits for the loop at least once, for about as long as a timer does.
    this.#queueingMs += lag.p50Ms * sumBy(routes, ({ count }) => count)
    this.#timeline.add(period, loopMs)
  }

  /** `stalledMs` is by bucket. That time is excluded, because the stalls' own rows account for it. */
  toBusyLoop(routes: RouteAggregator[], buckets: Buckets, stalledMs: number[]): BusyLoop | undefined {
    const cells = this.#timeline.toCells(buckets)
    const stalledWhileBusyMs = sumBy([...cells.entries()], ([bucket, cell]) => (cell ? (stalledMs[bucket] ?? 0) : 0))
    const unexplainedMs = sumBy(routes, ({ busyLoopMs }) => busyLoopMs) - stalledWhileBusyMs
    const [route] = routes.toSorted((a, b) => b.busyLoopMs - a.busyLoopMs)
    if (route === undefined || unexplainedMs <= 0) return undefined
    const [hotspot] = isRemainder(route.work) ? [] : route.hotspots
    const { origin, library } = hotspot ?? {}
    return {
      fixFirst: {
        kind: 'busy-loop',
        subject: formatLoopSubject(route.work),
        origin,
        library,
        advice: this.#getAdvice(hotspot)
      },
      delayMs: unexplainedMs * (1 + this.#queueingMs / this.#loopMs)
    }
  }

  #getAdvice(hotspot: CodeHotspot | undefined): string {
    const gcShare = Math.min(1, this.#gcMs / this.#loopMs)
    if (gcShare >= HIGH_GC_SHARE) {
      return `Garbage collection took ${formatShare(gcShare)} of the loop time. Allocate less per request, or raise --max-semi-space-size.`
    }
    return hotspot?.origin || hotspot?.library
      ? 'Optimize this code, cache its result or move it to a worker thread, or run more processes.'
      : 'No single function dominates the loop time. Reduce the work per request, or run more processes.'
  }
}
