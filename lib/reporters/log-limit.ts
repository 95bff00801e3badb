import { getRouteShares, type RouteUsage } from '../analysis/shares'
import { type Finding, FORMAT_VERSION, type Repeats } from '../model/finding'
import { formatWork } from '../model/format'
import { round } from '../model/math'

export const LINES_PER_FINGERPRINT = 3
export const LINES_PER_WINDOW = 100
/** The limit for repeats and sync calls. The rest of the window is reserved for first lines of new fingerprints. */
const LOW_PRIORITY_LINES_PER_WINDOW = 75
/** Suppressed findings of any further fingerprint are aggregated by kind. */
export const MAX_REPEATS_RECORDS = 50
const MAX_CALL_SITES = 10_000
/** Per record. Clients can choose operation names, so their number is unbounded. */
const MAX_ROUTES = 100

const OVERFLOW_FIELDS = {
  fingerprint: 'other',
  advice: 'Too many distinct problems occurred to list each. Fix the logged ones first.'
}

function createRepeats(finding: Finding, isOverflow: boolean): Repeats {
  const { kind, cause, operation, origin, library, call, fingerprint, advice, time, returned } = finding
  const request = finding.request && {
    method: finding.request.method,
    route: finding.request.route,
    uncertain: finding.request.uncertain
  }
  return {
    version: FORMAT_VERSION,
    kind,
    ...(isOverflow ? OVERFLOW_FIELDS : { cause, request, operation, origin, library, call, fingerprint, advice }),
    ...(returned && { returned }),
    time,
    lastTime: time,
    count: 0,
    totalMs: 0,
    maxMs: 0,
    delayedRequests: 0
  }
}

function addRouteUsage(usageByRoute: Map<string, RouteUsage>, { routes = [], durationMs }: Finding): void {
  for (const { share, ...name } of routes) {
    const key = formatWork(name)
    if (usageByRoute.has(key) || usageByRoute.size < MAX_ROUTES)
      usageByRoute.getOrInsert(key, { route: { name }, ms: 0 }).ms += share * durationMs
  }
}

/** Rate-limits the log lines of findings, and aggregates the suppressed findings so that totals stay exact. */
export class LogLimit {
  readonly #lineCounts = new Map<string, number>()
  /** The logged source lines of each `sync-io` fingerprint. Nested, so that a hot call site builds no string key. */
  readonly #callSites = new Map<string, Set<number>>()
  readonly #suppressed = new Map<string, { repeats: Repeats; usageByRoute: Map<string, RouteUsage> }>()
  #callSiteCount = 0
  #windowLineCount = 0

  /** Returns whether `finding` gets a log line. If not, it is included in the next `takeRepeats()`. */
  admit(finding: Finding): boolean {
    const isAdmitted = finding.kind === 'sync-io' ? this.#admitCallSite(finding) : this.#admitFingerprint(finding)
    if (isAdmitted) this.#windowLineCount++
    else this.#suppress(finding)
    return isAdmitted
  }

  startWindow(): void {
    this.#lineCounts.clear()
    this.#windowLineCount = 0
  }

  takeRepeats(): Repeats[] {
    const records = Array.from(this.#suppressed.values(), ({ repeats, usageByRoute }) => ({
      ...repeats,
      totalMs: round(repeats.totalMs, 3),
      ...(usageByRoute.size > 0 && { routes: getRouteShares(usageByRoute.values(), repeats.totalMs) })
    }))
    this.#suppressed.clear()
    return records
  }

  #admitFingerprint({ fingerprint }: Finding): boolean {
    const lineCount = this.#lineCounts.get(fingerprint) ?? 0
    const windowLimit = lineCount === 0 ? LINES_PER_WINDOW : LOW_PRIORITY_LINES_PER_WINDOW
    if (lineCount >= LINES_PER_FINGERPRINT || this.#windowLineCount >= windowLimit) return false
    this.#lineCounts.set(fingerprint, lineCount + 1)
    return true
  }

  /** A call site is logged once in the lifetime of the app. */
  #admitCallSite({ fingerprint, origin }: Finding): boolean {
    if (this.#callSiteCount >= MAX_CALL_SITES || this.#windowLineCount >= LOW_PRIORITY_LINES_PER_WINDOW) return false
    const lines = this.#callSites.getOrInsertComputed(fingerprint, () => new Set())
    const line = origin?.line ?? 0
    if (lines.has(line)) return false
    lines.add(line)
    this.#callSiteCount++
    return true
  }

  #suppress(finding: Finding): void {
    const isOverflow = !this.#suppressed.has(finding.fingerprint) && this.#suppressed.size >= MAX_REPEATS_RECORDS
    const { repeats, usageByRoute } = this.#suppressed.getOrInsertComputed(
      isOverflow ? `${finding.kind} ${finding.returned}` : finding.fingerprint,
      () => ({ repeats: createRepeats(finding, isOverflow), usageByRoute: new Map() })
    )
    if (!isOverflow) addRouteUsage(usageByRoute, finding)
    // One call site can serve many routes, so the record names a route or operation only if all findings share it.
    const { request } = finding
    if (repeats.request?.route !== request?.route || repeats.request?.method !== request?.method)
      repeats.request = undefined
    if (repeats.operation !== finding.operation) repeats.operation = undefined
    repeats.count++
    repeats.lastTime = finding.time
    repeats.totalMs += finding.durationMs
    repeats.maxMs = Math.max(repeats.maxMs, finding.durationMs)
    repeats.delayedRequests += finding.delayedRequests
  }
}
