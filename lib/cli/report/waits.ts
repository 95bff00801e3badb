// A starved pool is reported once a second, each time with its longest wait so far. Summing the reports would count
// the same time repeatedly, so each is converted to a period, and `Starvations` merges the periods.
import type { Kind } from '../../model/finding'
import type { Occurrences } from './occurrences'

export const isStarvation = (kind: Kind) => kind === 'pool-starvation' || kind === 'threadpool-starvation'

export const REPORT_INTERVAL_MS = 1000
/** The reported start time of one wait varies by up to this much. */
export const START_TOLERANCE_MS = 50
/** A repeats record covers ten seconds. Only deadlocks, which are reported one by one, make for more reports than this. */
const MAX_WAITS_PER_RECORD = 50

/** The waits that a repeats record represents. They are exact if all its reports are of one wait. */
export function splitIntoWaits(reports: Occurrences): Occurrences[] {
  const { count, totalMs, worstMs, lastStart, period, logTime = Infinity } = reports
  if (count <= 1) return [reports]
  const isEstimate = lastStart - period.from > START_TOLERANCE_MS
  const createWait = (from: number, ms: number): Occurrences => ({
    ...reports,
    count: 1,
    totalMs: ms,
    worstMs: ms,
    delayedRequests: reports.delayedRequests / count,
    lastStart: from,
    period: { from, to: from + ms },
    isEstimate
  })
  if (!isEstimate) return [createWait(period.from, worstMs)]

  const others = subtractLongestWait(count, totalMs, worstMs)
  const waitCount = Math.min(others.count, MAX_WAITS_PER_RECORD)
  const meanMs = Math.min(worstMs, others.ms / waitCount)
  // The last report is of a wait that outlasted the first one, and of none that ends after the record was logged.
  const canBeFirst = period.from + worstMs <= lastStart + meanMs + REPORT_INTERVAL_MS
  const untilLoggedMs = logTime - (lastStart + worstMs)
  const isLast = untilLoggedMs >= -START_TOLERANCE_MS && (!canBeFirst || untilLoggedMs <= REPORT_INTERVAL_MS)
  const firstEnd = period.from + worstMs
  const from = !isLast && firstEnd < lastStart ? firstEnd : period.from
  const stepMs = (lastStart - from) / waitCount
  const starts = Array.from({ length: waitCount }, (_, index) => from + (isLast ? index : index + 1) * stepMs)
  return [createWait(isLast ? lastStart : period.from, worstMs), ...starts.map((start) => createWait(start, meanMs))]
}

/** Subtracts the longest report, and the earlier reports of the same wait as far as the total allows. */
function subtractLongestWait(count: number, totalMs: number, worstMs: number): { count: number; ms: number } {
  const rest = { count: count - 1, ms: Math.max(0, totalMs - worstMs) }
  for (let ms = worstMs - REPORT_INTERVAL_MS; count - rest.count < MAX_WAITS_PER_RECORD; ms -= REPORT_INTERVAL_MS) {
    // Reports come a little over a second apart, so the last to fit may be shorter than this.
    const fits = ms - REPORT_INTERVAL_MS / 2 <= rest.ms && rest.ms - ms <= (rest.count - 1) * worstMs
    if (ms <= 0 || rest.count <= 1 || !fits) break
    rest.count--
    rest.ms = Math.max(0, rest.ms - ms)
  }
  return rest
}
