import type { Finding, Repeats, RouteShare } from '../../model/finding'
import type { LineFields } from './input/parsed-item'
import type { Filter, Period, Writer } from './model'

export interface OccurrenceStats {
  count: number
  totalMs: number
  worstMs: number
  delayedRequests: number
  /** From the start of the first to the end of the last. */
  period: Period
  /** A repeats record omits the start time of each finding, and these figures depend on it. */
  isEstimate?: boolean
}

/** The common form of a finding and a repeats record. */
export interface Occurrences extends OccurrenceStats, LineFields {
  record: (Finding | Repeats) & { routes?: RouteShare[] }
  /** Absent for a repeats record. */
  finding?: Finding
  /** When the last of them began. */
  lastStart: number
  /** Of a leak: how many of the connections were released later. */
  returnedCount?: number
}

export function convertFinding(finding: Finding, { writer, logTime }: LineFields): Occurrences {
  const { time, durationMs, delayedRequests } = finding
  return {
    record: finding,
    finding,
    writer,
    logTime,
    count: 1,
    totalMs: durationMs,
    worstMs: durationMs,
    delayedRequests,
    lastStart: time,
    period: { from: time, to: time + durationMs }
  }
}

export function convertRepeats(repeats: Repeats, { writer, logTime }: LineFields): Occurrences {
  const { time, lastTime, count, totalMs, maxMs, delayedRequests } = repeats
  // Waits are logged in the order in which they end, so the last may have begun first.
  const from = Math.min(time, lastTime)
  const lastStart = Math.max(time, lastTime)
  const meanMs = Math.min(maxMs, totalMs / Math.max(1, count))
  const period = { from, to: Math.max(from + maxMs, lastStart + meanMs) }
  return { record: repeats, writer, logTime, count, totalMs, worstMs: maxMs, delayedRequests, lastStart, period }
}

/** Keeps the occurrences that began in the filter's period. Repeats are assumed to be evenly spaced and equally long. */
export function clipToFilter(
  all: Occurrences,
  { since = -Infinity, until = Infinity }: Filter
): Occurrences | undefined {
  const { count, lastStart, period } = all
  if (lastStart < since || period.from >= until) return undefined
  if (period.from >= since && lastStart < until) return all

  const stepMs = (lastStart - period.from) / Math.max(1, count - 1)
  const countBefore = (time: number) => Math.min(count, Math.max(0, Math.ceil((time - period.from) / stepMs)))
  const keptCount = countBefore(until) - countBefore(since)
  if (keptCount <= 0) return undefined
  const totalMs = (all.totalMs * keptCount) / count
  const from = period.from + countBefore(since) * stepMs
  const keptLastStart = from + (keptCount - 1) * stepMs
  return {
    ...all,
    count: keptCount,
    totalMs,
    // The longest may lie outside, but one inside is at least as long as their mean.
    worstMs: totalMs / keptCount,
    delayedRequests: (all.delayedRequests * keptCount) / count,
    lastStart: keptLastStart,
    period: { from, to: keptLastStart + totalMs / keptCount },
    isEstimate: true
  }
}

export const getWriterKey = ({ hostname, pid }: Writer) => `${hostname} ${pid}`
