import type { AttributedRequest, RouteShare } from '../../model/finding'
import { sumBy } from '../../model/math'
import { type Writer } from './model'
import { getWriterKey, type OccurrenceStats, type Occurrences } from './occurrences'
import type { RouteShares } from './route-shares'
import { REPORT_INTERVAL_MS, START_TOLERANCE_MS } from './waits'

/** A period in which one process always had a waiter. Before merging, each reported wait is one. */
export interface Starvation extends OccurrenceStats {
  writer: Writer
  request?: AttributedRequest
  /** Present only until the wait is merged. */
  routes?: RouteShare[]
  /** It was kept for the next batch, because later records may extend it. */
  isCarriedOver?: boolean
}

/** Joins the waits of one problem that overlap in one process. */
export class Starvations {
  #waits: Starvation[] = []
  readonly #holders: RouteShares

  constructor(holders: RouteShares) {
    this.#holders = holders
  }

  get size(): number {
    return this.#waits.length
  }

  add({ record, finding, writer, period, worstMs, delayedRequests, isEstimate }: Occurrences): void {
    const { routes } = record
    this.#waits.push({
      count: 1,
      totalMs: worstMs,
      worstMs,
      delayedRequests,
      period,
      isEstimate,
      writer,
      request: finding?.request,
      routes
    })
  }

  /** With `keepLatest`, each process's latest stays, as later lines may extend it. */
  take(keepLatest: boolean): Starvation[] {
    const byWriter = new Map<string, Starvation[]>()
    for (const wait of this.#waits
      .splice(0)
      .sort((a, b) => a.period.from - b.period.from || a.period.to - b.period.to)) {
      const waits = byWriter.get(getWriterKey(wait.writer)) ?? []
      waits.push(wait)
      byWriter.set(getWriterKey(wait.writer), waits)
    }
    return [...byWriter.values()].flatMap((waits) => {
      const starvations = groupOverlapping(waits).map((run) => this.#mergeWaits(run))
      // Out-of-order waits may overlap those of an earlier batch.
      const carriedIndex = starvations.findIndex(({ isCarriedOver }) => isCarriedOver)
      for (const late of starvations.slice(0, Math.max(0, carriedIndex))) late.isEstimate = true
      if (keepLatest) this.#waits.push({ ...(starvations.pop() as Starvation), isCarriedOver: true })
      return starvations
    })
  }

  #mergeWaits(run: Starvation[]): Starvation {
    const [first, ...rest] = run as [Starvation, ...Starvation[]]
    const joined = { ...first, period: { ...first.period }, routes: undefined }
    for (const { period, worstMs, delayedRequests, request, isEstimate, isCarriedOver } of rest) {
      joined.totalMs += Math.max(0, period.to - Math.max(period.from, joined.period.to))
      joined.period.to = Math.max(joined.period.to, period.to)
      joined.worstMs = Math.max(joined.worstMs, worstMs)
      joined.delayedRequests = Math.max(joined.delayedRequests, delayedRequests)
      joined.request ??= request
      joined.isEstimate ||= isEstimate
      joined.isCarriedOver ||= isCarriedOver
    }
    // One wait is as long as its last report says, whatever the differences in its start.
    if (joined.totalMs - joined.worstMs <= START_TOLERANCE_MS) joined.totalMs = joined.worstMs

    const reports = getLastReportsWithHolders(run)
    // Waits that overlap must not weigh more than the time that they cover together.
    const weight = Math.min(1, joined.totalMs / sumBy(reports, ({ worstMs }) => worstMs))
    for (const { routes, worstMs } of reports) this.#holders.add(routes, worstMs * weight)
    return joined
  }
}

/** Groups overlapping waits. They must be sorted by start time. */
function groupOverlapping(waits: Starvation[]): Starvation[][] {
  const runs: Starvation[][] = []
  let end = -Infinity
  for (const wait of waits) {
    // Time in which the loop was blocked is left out of a wait, which moves its start from one report to the next.
    const toleranceMs = wait.worstMs > REPORT_INTERVAL_MS ? REPORT_INTERVAL_MS : 0
    if (wait.period.from > end + toleranceMs) runs.push([])
    runs.at(-1)?.push(wait)
    end = Math.max(end, wait.period.to)
  }
  return runs
}

/** For each wait, the last report that names holders: it covers the earlier ones. */
function getLastReportsWithHolders(run: Starvation[]): Starvation[] {
  const reports: Starvation[] = []
  for (const wait of run.filter(({ routes, worstMs }) => routes && worstMs > 0)) {
    const previous = reports.at(-1)
    if (previous === undefined || wait.period.from - previous.period.from > START_TOLERANCE_MS) reports.push(wait)
    else if (wait.worstMs > previous.worstMs) reports[reports.length - 1] = wait
  }
  return reports
}
