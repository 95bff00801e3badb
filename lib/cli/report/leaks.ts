// A leak is logged when it is detected, with the hold time so far, and again if the connection is released.
import { getAttributedWork } from '../../model/finding'
import { formatWork } from '../../model/format'
import { getWriterKey, type Occurrences } from './occurrences'
import { OVERFLOW_FINGERPRINT } from './problem-aggregator'
import type { ProcessLifetimes } from './process-lifetimes'
import { START_TOLERANCE_MS } from './waits'

/** Each record is kept until the input ends. */
export const MAX_LEAK_RECORDS = 10_000

interface Release {
  occurrences: Occurrences
  unmatchedCount: number
}

const getSiteKey = ({ record, writer }: Occurrences) =>
  [getWriterKey(writer), formatWork(getAttributedWork(record)), record.origin?.function].join()

/** A repeats record has no request id, so it matches by start time alone. */
const isSameCheckout = (a: Occurrences, b: Occurrences) =>
  a.period.from <= b.lastStart + START_TOLERANCE_MS &&
  b.period.from <= a.lastStart + START_TOLERANCE_MS &&
  (!a.finding || !b.finding || a.finding.request?.id === b.finding.request?.id)

export class Leaks {
  readonly #records: Occurrences[] = []

  get size(): number {
    return this.#records.length
  }

  /** Returns false if `MAX_LEAK_RECORDS` is reached. */
  add(occurrences: Occurrences): boolean {
    if (this.size >= MAX_LEAK_RECORDS) return false
    this.#records.push(occurrences)
    return true
  }

  /** Returns the leaks, each extended to its release or else to its process's last line. */
  resolve(lifetimes: ProcessLifetimes): Occurrences[] {
    // Single findings go first, because their start times are exact.
    const records = this.#records.toSorted((a, b) => a.count - b.count || a.period.from - b.period.from)
    // Releases have their own fingerprint. In logs of version 0.1, their repeats records omit `returned`.
    const releaseFingerprints = new Set(records.flatMap(({ record }) => (record.returned ? record.fingerprint : [])))
    releaseFingerprints.delete(OVERFLOW_FINGERPRINT)
    const isRelease = ({ record, finding }: Occurrences) =>
      record.returned || (!finding && releaseFingerprints.has(record.fingerprint))
    const releasesBySite = Map.groupBy(
      records.filter(isRelease).map((occurrences) => ({ occurrences, unmatchedCount: occurrences.count })),
      ({ occurrences }) => getSiteKey(occurrences)
    )
    return records
      .filter((record) => !isRelease(record))
      .map((leak) => extendLeak(leak, releasesBySite.get(getSiteKey(leak)) ?? [], lifetimes))
  }
}

function extendLeak(leak: Occurrences, releases: Release[], lifetimes: ProcessLifetimes): Occurrences {
  const { count, period, lastStart, writer } = leak
  const extended = { ...leak, totalMs: 0, period: { ...period }, returnedCount: 0 }
  const addConnections = (connectionCount: number, meanMs: number, endTime: number) => {
    extended.totalMs += connectionCount * Math.max(meanMs, leak.totalMs / count)
    extended.period.to = Math.max(extended.period.to, endTime)
  }

  for (const release of releases) {
    const { occurrences } = release
    const matchedCount = Math.min(count - extended.returnedCount, release.unmatchedCount)
    if (matchedCount <= 0 || !isSameCheckout(leak, occurrences)) continue
    const meanMs = occurrences.totalMs / occurrences.count
    const isWholeRecord = matchedCount === occurrences.count
    release.unmatchedCount -= matchedCount
    extended.returnedCount += matchedCount
    extended.worstMs = Math.max(extended.worstMs, isWholeRecord ? occurrences.worstMs : meanMs)
    extended.isEstimate ||= !isWholeRecord
    addConnections(matchedCount, meanMs, Math.min(lastStart, occurrences.lastStart) + meanMs)
  }

  if (extended.returnedCount < count) {
    const endTime = lifetimes.getEndTime(writer, lastStart)
    const meanMs = endTime - (period.from + lastStart) / 2
    extended.worstMs = Math.max(extended.worstMs, extended.returnedCount === 0 ? endTime - period.from : meanMs)
    extended.isEstimate ||= lastStart > period.from
    addConnections(count - extended.returnedCount, meanMs, endTime)
  }
  return extended
}
