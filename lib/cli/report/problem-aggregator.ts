import { type AttributedRequest, type Finding, getAttributedWork } from '../../model/finding'
import { formatCount, formatWork, pluralize } from '../../model/format'
import { formatSubject } from '../format'
import { FlameGraphBuilder } from './flame'
import { getLoggedStacks } from './logged-stacks'
import { type Buckets, type Example, GROUP_BY_KIND, roundMs, type UnrankedProblem, type Writer } from './model'
import type { OccurrenceStats, Occurrences } from './occurrences'
import { RouteShares } from './route-shares'
import { Starvations } from './starvations'
import { Timeline } from './timeline'
import { isStarvation } from './waits'

/** The fingerprint under which the plugin and the report count problems past their limits. */
export const OVERFLOW_FINGERPRINT = 'other'

export const SEVERAL_ROUTES = 'Several routes'

const MAX_EXAMPLES = 5
/** A synchronous call is one problem whichever routes reach it. */
const MAX_WORK_NAMES = 8

export type ProblemDescription = Pick<
  Occurrences['record'],
  'kind' | 'cause' | 'call' | 'origin' | 'library' | 'request' | 'operation' | 'fingerprint' | 'advice' | 'time'
>

const isSameWork = (a: ProblemDescription, b: ProblemDescription) =>
  a.request?.route === b.request?.route && a.request?.method === b.request?.method && a.operation === b.operation

/** Aggregates the records of one fingerprint, in bounded memory. */
export class ProblemAggregator {
  readonly timeline = new Timeline()
  count = 0
  totalMs = 0
  recoveredHangs = 0
  /** False while all its records are repeats without a route, which cannot be matched with `--route`. */
  isOnRoute = false
  #worstMs = 0
  #delayedRequests = 0
  #isEstimate = false
  #returnedCount = 0
  #hasDeadlock = false
  /** Supplies `origin` and `advice`, so that they match the latest deploy. */
  #latest: ProblemDescription
  #worst: Finding | undefined
  #examples: Example[] = []
  readonly #workNames = new Set<string>()
  readonly #shares = new RouteShares()
  readonly #starvations = new Starvations(this.#shares)
  readonly #flame = new FlameGraphBuilder()

  constructor(description: ProblemDescription) {
    this.#latest = description
  }

  get kind() {
    return this.#latest.kind
  }

  add(occurrences: Occurrences, maxFlameNodes: number): void {
    const { record, finding, returnedCount = 0 } = occurrences
    this.#returnedCount += returnedCount
    this.#updateDescription(record)
    if (finding) this.#addEvidence(finding, maxFlameNodes)
    if (isStarvation(record.kind)) return this.#starvations.add(occurrences)
    this.#addStats(occurrences)
    this.#shares.add(record.routes, occurrences.totalMs)
    if (finding) this.#addExample(occurrences, finding.request)
  }

  /** Counts the starvations so far, and returns how many it keeps for later. */
  countStarvations(keepLatest: boolean): number {
    for (const starvation of this.#starvations.take(keepLatest)) {
      this.#addStats(starvation)
      this.#addExample(starvation, starvation.request)
    }
    return this.#starvations.size
  }

  /** Adds the totals of a problem that was evicted from the table. */
  merge(other: ProblemAggregator): void {
    this.count += other.count
    this.totalMs += other.totalMs
    this.#worstMs = Math.max(this.#worstMs, other.#worstMs)
    this.#delayedRequests += other.#delayedRequests
    this.isOnRoute = true
    this.#returnedCount += other.#returnedCount
    this.timeline.merge(other.timeline)
  }

  toProblem(buckets: Buckets): UnrankedProblem {
    const { fingerprint, kind, cause, call, origin, library, advice, time } = this.#latest
    const { stack, pool, request: attributed } = this.#worst ?? {}
    const { method, route, operation } = getAttributedWork(this.#latest)
    const { from, to } = this.timeline.period ?? { from: time, to: time }
    const totalMs = roundMs(this.totalMs)
    const routes = this.#shares.toArray()
    return {
      group: GROUP_BY_KIND[kind],
      fingerprint,
      kind,
      cause,
      call,
      subject: this.#getSubject(),
      request: method === undefined ? undefined : { method, route, phase: attributed?.phase },
      operation,
      origin,
      library,
      count: this.count,
      totalMs,
      stalledMs: GROUP_BY_KIND[kind] === 'stall' ? totalMs : 0,
      worstMs: roundMs(this.#worstMs),
      delayedRequests: Math.round(this.#delayedRequests),
      estimated: this.#isEstimate || undefined,
      firstTime: Math.round(from),
      lastTime: Math.round(to),
      advice,
      notes: this.#getNotes(),
      routes,
      routesMs: routes && roundMs(this.#shares.ms),
      pool,
      deadlock: this.#hasDeadlock || undefined,
      stack,
      examples: this.#examples,
      timeline: this.timeline.toArray(buckets),
      intervals: GROUP_BY_KIND[kind] === 'stall' ? [] : this.timeline.toIntervals(buckets),
      flame: this.#flame.toTree()
    }
  }

  #updateDescription(record: Occurrences['record']): void {
    const isNamed = record.request ? !record.request.uncertain : record.operation !== undefined
    const isKnown = this.#workNames.size > 0 && isSameWork(record, this.#latest)
    if (isNamed && !isKnown && this.#workNames.size < MAX_WORK_NAMES)
      this.#workNames.add(formatWork(getAttributedWork(record)))
    if (record.time < this.#latest.time) return
    const { kind, cause, call, origin, library, fingerprint, advice, time } = record
    // A repeats record for calls from several routes has no `request`.
    const { request, operation } = isNamed || record.request ? record : this.#latest
    this.#latest = { kind, cause, call, origin, library, request, operation, fingerprint, advice, time }
  }

  #addStats({ count, totalMs, worstMs, delayedRequests, period, isEstimate = false }: OccurrenceStats): void {
    this.count += count
    this.totalMs += totalMs
    this.#worstMs = Math.max(this.#worstMs, worstMs)
    this.#delayedRequests += delayedRequests
    this.#isEstimate ||= isEstimate
    this.timeline.add(period, totalMs)
  }

  #addEvidence(finding: Finding, maxFlameNodes: number): void {
    this.#hasDeadlock ||= finding.deadlock === true
    if (maxFlameNodes > 0) for (const stack of getLoggedStacks(finding)) this.#flame.add(stack, maxFlameNodes)
    const { durationMs = -1, time = 0 } = this.#worst ?? {}
    const isWorst = finding.durationMs > durationMs || (finding.durationMs === durationMs && finding.time < time)
    if (isWorst) this.#worst = { ...finding, hotspots: undefined }
  }

  #addExample(
    { writer, period, totalMs }: OccurrenceStats & { writer: Writer },
    attributed: AttributedRequest | undefined
  ): void {
    const { durationMs = 0, time = Infinity } = this.#examples[MAX_EXAMPLES - 1] ?? {}
    if (totalMs < durationMs || (totalMs === durationMs && period.from >= time)) return
    const request = attributed?.uncertain ? undefined : attributed
    const ids = { requestId: request?.id || undefined, traceId: request?.traceId, spanId: request?.spanId }
    const example = { time: Math.round(period.from), durationMs: Number(totalMs.toFixed(3)), ...ids, ...writer }
    this.#examples = [...this.#examples, example]
      .sort((a, b) => b.durationMs - a.durationMs || a.time - b.time)
      .slice(0, MAX_EXAMPLES)
  }

  #getSubject(): string {
    if (this.#latest.fingerprint === OVERFLOW_FINGERPRINT) return 'Various'
    return this.#workNames.size > 1 ? SEVERAL_ROUTES : formatSubject({ ...this.#latest, pool: this.#worst?.pool })
  }

  #getNotes(): string[] {
    const { request, origin } = this.#latest
    const unreturnedCount = this.kind === 'pool-leak' ? this.count - this.#returnedCount : 0
    const names = [...this.#workNames].sort().join(', ')
    return [
      this.#workNames.size > 1 &&
        `Seen on ${names}${this.#workNames.size < MAX_WORK_NAMES ? '' : ' and perhaps others'}.`,
      request?.uncertain &&
        `It ran in the context of ${formatWork(request)}, but may only have inherited that from a queue or a connection.`,
      origin?.approximate && 'The time went to a native call made in this function, or in one that it calls.',
      this.kind === 'hang' &&
        'The log shows no recovery: the process was killed, or was still stuck when the log ends.',
      this.recoveredHangs > 0 && `${formatCount(this.recoveredHangs)} of these lasted long enough to be a hang.`,
      this.#hasDeadlock && 'A request waited for the pool while it held one of its connections, which is a deadlock.',
      this.#returnedCount > 0 && `${pluralize(this.#returnedCount, 'connection')} came back later.`,
      unreturnedCount > 0 &&
        `The log shows no release of ${pluralize(unreturnedCount, 'connection')}: the time counts until the process's last line.`,
      this.#isEstimate && 'The figures are estimates: the log does not say when each held-back finding began.'
    ].filter((note) => typeof note === 'string')
  }
}
