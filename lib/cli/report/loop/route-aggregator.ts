import type { WorkName } from '../../../model/finding'
import { formatWork } from '../../../model/format'
import { ANONYMOUS } from '../../../model/frames'
import { round } from '../../../model/math'
import { type CodeHotspot, OTHER_ROUTES, type RouteSummary } from '../../../model/summary'
import { type LoopRoute, roundMs } from '../model'

const MAX_REPORTED_HOTSPOTS = 10
/** At this size, the cheaper half is evicted. */
const MAX_HOTSPOTS = 60
const MIN_SUMMARIES_FOR_ERROR = 3

export const isRemainder = ({ method, route }: WorkName) => method === undefined && route === OTHER_ROUTES

const isNamedWork = ({ method, operation }: WorkName) => method !== undefined || operation !== undefined

export function formatLoopSubject(work: WorkName): string {
  if (isNamedWork(work)) return formatWork(work)
  return isRemainder(work) ? 'Other routes' : 'Background work'
}

/** A named function is one hotspot whichever of its lines was sampled. */
const getHotspotKey = ({ origin, library, native }: CodeHotspot) =>
  [
    origin?.file,
    origin?.function,
    origin?.function === ANONYMOUS && origin.line,
    library?.package,
    library?.function,
    native
  ].join()

/** Aggregates one route's rows from all summaries, in bounded memory. */
export class RouteAggregator {
  readonly work: WorkName
  count = 0
  loopMs = 0
  /** The part of `loopMs` from the summaries of a busy loop. */
  busyLoopMs = 0
  /** How many of the summaries that have a remainder row list this route. */
  listedWithRemainderCount = 0
  #summaryCount = 0
  /** For the variance of `loopMs / count`. */
  readonly #sums = { loopSquared: 0, countSquared: 0, product: 0 }
  #hotspots = new Map<string, { hotspot: CodeHotspot; time: number }>()

  constructor({ method, route, operation }: WorkName) {
    this.work = { method, route, operation }
  }

  add({ count, loopMs, hotspots }: RouteSummary, time: number): void {
    this.count += count
    this.loopMs += loopMs
    this.#summaryCount++
    this.#sums.loopSquared += loopMs ** 2
    this.#sums.countSquared += count ** 2
    this.#sums.product += loopMs * count
    for (const hotspot of hotspots) {
      const key = getHotspotKey(hotspot)
      const existing = this.#hotspots.get(key)
      // The latest line number is the one that matches the latest deploy.
      const latest = existing && existing.time > time ? existing : { hotspot, time }
      this.#hotspots.set(key, {
        ...latest,
        hotspot: { ...latest.hotspot, ms: hotspot.ms + (existing?.hotspot.ms ?? 0) }
      })
    }
    if (this.#hotspots.size >= MAX_HOTSPOTS) this.#hotspots = new Map(this.#getLargestHotspots(MAX_HOTSPOTS / 2))
  }

  get hotspots(): CodeHotspot[] {
    return this.#getLargestHotspots(MAX_REPORTED_HOTSPOTS).map(([, { hotspot }]) => ({
      ...hotspot,
      ms: roundMs(hotspot.ms)
    }))
  }

  toRoute(totalLoopMs: number, remainderCount: number): LoopRoute {
    const { work, count, loopMs } = this
    const hasRequests = isNamedWork(work) && count > 0
    return {
      subject: formatLoopSubject(work),
      ...work,
      count,
      loopMs: roundMs(loopMs),
      share: round(loopMs / (totalLoopMs || 1), 4),
      msPerRequest: hasRequests ? round(loopMs / count, 4) : undefined,
      standardErrorMs: hasRequests ? this.#getStandardError() : undefined,
      partial: (isNamedWork(work) && this.listedWithRemainderCount < remainderCount) || undefined,
      hotspots: this.hotspots
    }
  }

  /** The standard error of a ratio estimator, with each summary as one observation. */
  #getStandardError(): number | undefined {
    const summaryCount = this.#summaryCount
    if (summaryCount < MIN_SUMMARIES_FOR_ERROR) return undefined
    const { loopSquared, countSquared, product } = this.#sums
    const mean = this.loopMs / this.count
    const squaredResiduals = Math.max(0, loopSquared - 2 * mean * product + mean ** 2 * countSquared)
    return round(Math.sqrt((squaredResiduals * summaryCount) / (summaryCount - 1)) / this.count, 4)
  }

  #getLargestHotspots(count: number) {
    return [...this.#hotspots]
      .sort(([keyA, a], [keyB, b]) => b.hotspot.ms - a.hotspot.ms || keyA.localeCompare(keyB, 'en'))
      .slice(0, count)
  }
}
