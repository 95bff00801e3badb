import type { Kind } from '../../model/finding'
import { formatCount, pluralize } from '../../model/format'
import { sumBy } from '../../model/math'
import { AlertEpisodes, getAlertPeriod, MAX_ALERTS } from './alert-episodes'
import { matchesRoute } from './filter'
import { chooseFixFirst } from './fix-first'
import { getNodeLimit } from './flame'
import { HangMatcher, MAX_HANGS } from './hangs'
import type { LogRecord } from './input/parsed-item'
import { Leaks, MAX_LEAK_RECORDS } from './leaks'
import { LoopAggregator } from './loop/loop-aggregator'
import {
  type Filter,
  type Period,
  type Problem,
  type Report,
  roundMs,
  type UnrankedProblem,
  type Writer
} from './model'
import { clipToFilter, convertFinding, convertRepeats, getWriterKey, type Occurrences } from './occurrences'
import { removeOverlaps } from './overlaps'
import { MAX_PACINGS, PacingEpisodes } from './pacing-episodes'
import { OVERFLOW_FINGERPRINT, ProblemAggregator, type ProblemDescription } from './problem-aggregator'
import { MAX_PROCESSES, ProcessLifetimes } from './process-lifetimes'
import { compareByRank } from './ranking'
import { createBuckets, mergePeriods } from './timeline'
import { isStarvation, splitIntoWaits } from './waits'

/** Past this limit, the cheaper half of the problems is merged into one row for each kind. */
const MAX_PROBLEMS = 1000
/** Shared by all problems, so that even at their limit each has room for a whole stack. */
const MAX_FLAME_NODES = 50 * MAX_PROBLEMS
/** Waits are merged in batches of this size, which is exact for input in chronological order. */
const MAX_WAITS = 20_000
/** The kinds under which the main thread may report a stall that the watchdog logged as a hang. */
const HANG_RECOVERY_KINDS: Kind[] = ['block', 'pause', 'saturation']

/** Work that may only have inherited a request's context must not count towards that request's route. */
const getProblemKey = ({ kind, fingerprint, request }: Pick<ProblemDescription, 'kind' | 'fingerprint' | 'request'>) =>
  `${kind} ${request?.uncertain ? '?' : ''} ${fingerprint}`

export interface AggregationResult {
  report: Report
  /** Every problem with all its time, and its row in the report. Calls that only stalls account for have none. */
  problems: (UnrankedProblem & { row?: Problem })[]
}

/** Turns records, in any order, into a report. */
export class ReportAggregator {
  readonly #filter: Filter
  readonly #maxFlameNodes: number
  readonly #problems = new Map<string, ProblemAggregator>()
  readonly #processes = new Set<string>()
  readonly #hangs = new HangMatcher()
  readonly #lifetimes = new ProcessLifetimes()
  readonly #leaks = new Leaks()
  readonly #alerts: AlertEpisodes
  readonly #pacings: PacingEpisodes
  readonly #loop: LoopAggregator
  readonly #warnings = new Set<string>()
  #loggedCount = 0
  #waitCount = 0
  #startCount = 0
  #droppedCount = 0

  constructor(filter: Filter, includeFlameGraphs = false) {
    this.#maxFlameNodes = includeFlameGraphs ? MAX_FLAME_NODES : 0
    this.#filter = filter
    this.#alerts = new AlertEpisodes(filter)
    this.#pacings = new PacingEpisodes(filter)
    this.#loop = new LoopAggregator(filter)
  }

  /** An unresolved alert or leak ends at its process's last line, which need not be a record of the plugin. */
  get needsLineTimes(): boolean {
    return this.#alerts.unresolvedCount > 0 || this.#leaks.size > 0
  }

  add(record: LogRecord): void {
    this.#lifetimes.add(record)
    switch (record.type) {
      case 'finding':
        return this.#addLogged(convertFinding(record.finding, record))
      case 'repeats':
        return this.#addLogged(convertRepeats(record.repeats, record))
      case 'summary':
        if (this.#loop.add(record.summary, record.writer)) this.#addProcess(record.writer)
        return
      case 'alert':
        if (!this.#alerts.add(record.alert, record.writer)) this.#warnOfLimit(pluralize(MAX_ALERTS, 'alert'))
        return
      case 'pacing':
        if (!this.#pacings.add(record.pacing, record.writer))
          this.#warnOfLimit(pluralize(MAX_PACINGS, 'pacing episode'))
        return
      case 'started':
        this.#startCount++
        return
      case 'dropped':
        this.#droppedCount += record.count
        return
      case 'time':
    }
  }

  /** Call it once, after the last record. */
  finish(): AggregationResult {
    const aggregators = this.#finishProblems()
    const alerts = this.#alerts.toArray(this.#lifetimes)
    const pacing = this.#pacings.toArray()
    const period = [
      ...pacing.map(({ since, end }) => ({ from: since, to: end?.time ?? since })),
      ...[...aggregators.map(({ timeline }) => timeline), this.#loop].flatMap(({ period }) => period ?? []),
      ...alerts.map(({ since, resolvedTime = since }) => ({ from: since, to: resolvedTime }))
    ].reduce<Period | undefined>(mergePeriods, undefined)
    const buckets = createBuckets(alerts.map(getAlertPeriod).reduce(mergePeriods, period ?? { from: 0, to: 0 }))
    const all = aggregators.map((aggregator) => aggregator.toProblem(buckets))
    const ranked = [...removeOverlaps(all)].sort(([, a], [, b]) => compareByRank(a, b))
    const rows = new Map(ranked.map(([problem, row], index) => [problem, { rank: index + 1, ...row }]))
    const problems = [...rows.values()]
    const stalls = problems.filter(({ group }) => group === 'stall')
    const stalledMs = Array.from({ length: buckets.length }, (_, bucket) =>
      roundMs(sumBy(stalls, ({ timeline }) => timeline[bucket] ?? 0))
    )
    if (problems.length === 0 && this.#loggedCount > 0) {
      this.#warnings.add(`The filters left out all ${pluralize(this.#loggedCount, 'logged finding')}.`)
    }
    if (this.#droppedCount > 0) {
      const lines = pluralize(this.#droppedCount, 'line')
      this.#warnings.add(`The plugin dropped ${lines} because standard error was full. The totals may be too low.`)
    }
    const report: Report = {
      version: 1,
      period: period && { from: Math.round(period.from), to: Math.round(period.to) },
      filter: this.#filter,
      findings: sumBy(problems, ({ count }) => count),
      processes: this.#processes.size,
      starts: this.#startCount,
      stalledMs: roundMs(sumBy(stalls, ({ totalMs }) => totalMs)),
      worstStallMs: Math.max(0, ...stalls.map(({ worstMs = 0 }) => worstMs)),
      delayedRequests: sumBy(stalls, ({ delayedRequests }) => delayedRequests),
      fixFirst: chooseFixFirst(problems, this.#loop.getBusyLoop(buckets, stalledMs)),
      problems,
      loop: this.#loop.toUsage(buckets),
      alerts,
      pacing,
      warnings: [...this.#warnings],
      timeline: { ...buckets, stalledMs }
    }
    return { report, problems: all.map((problem) => ({ ...problem, row: rows.get(problem) })) }
  }

  #finishProblems(): ProblemAggregator[] {
    for (const leak of this.#leaks.resolve(this.#lifetimes)) this.#addFiltered(leak)
    for (const [hang, problemKey] of this.#hangs.pair()) {
      const recovered = problemKey === undefined ? undefined : this.#problems.get(problemKey)
      if (recovered) recovered.recoveredHangs++
      if (problemKey === undefined) this.#countOccurrences(hang, true)
    }
    this.#countStarvations(false)
    return [...this.#problems.values()].filter(({ isOnRoute }) => isOnRoute)
  }

  #addProcess(writer: Writer): void {
    if (writer.pid !== undefined && this.#processes.size < MAX_PROCESSES) this.#processes.add(getWriterKey(writer))
  }

  #addLogged(logged: Occurrences): void {
    if (logged.record.kind !== 'pool-leak') this.#addFiltered(logged)
    else if (!this.#leaks.add(logged)) this.#warnOfLimit(pluralize(MAX_LEAK_RECORDS, 'leak record'))
  }

  #addFiltered(logged: Occurrences): void {
    const { record, finding, writer } = logged
    this.#loggedCount += logged.count
    const isMatch = matchesRoute(this.#filter, record)
    // A repeats record without routes matches if its findings do, and those may come later in the input.
    const mayMatch = !finding && !record.request && record.operation === undefined && !record.routes
    // A block that the filters exclude still shows that its hang ended.
    if (HANG_RECOVERY_KINDS.includes(record.kind)) this.#hangs.addStall(logged, getProblemKey(record))
    if (!isMatch && !mayMatch) return

    for (const whole of isStarvation(record.kind) ? splitIntoWaits(logged) : [logged]) {
      const part = clipToFilter(whole, this.#filter)
      if (part === undefined) continue
      if (isMatch) this.#addProcess(writer)
      if (finding?.kind !== 'hang') this.#countOccurrences(part, isMatch)
      else if (!this.#hangs.addHang(part)) this.#warnOfLimit(pluralize(MAX_HANGS, 'hang'))
    }
  }

  #countOccurrences(occurrences: Occurrences, isOnRoute: boolean): void {
    const aggregator = this.#getOrCreateProblem(occurrences.record)
    aggregator.isOnRoute ||= isOnRoute
    aggregator.add(occurrences, getNodeLimit(this.#maxFlameNodes, this.#problems.size))
    if (isStarvation(aggregator.kind) && ++this.#waitCount >= MAX_WAITS) this.#countStarvations(true)
    if (this.#problems.size > MAX_PROBLEMS) this.#mergeCheaperHalf()
  }

  #countStarvations(keepLatest: boolean): void {
    this.#waitCount = sumBy([...this.#problems.values()], (aggregator) => aggregator.countStarvations(keepLatest))
    if (this.#waitCount > MAX_WAITS / 2) this.#countStarvations(false)
  }

  #getOrCreateProblem(description: ProblemDescription): ProblemAggregator {
    return this.#problems.getOrInsertComputed(getProblemKey(description), () => new ProblemAggregator(description))
  }

  #mergeCheaperHalf(): void {
    this.#countStarvations(false)
    const named = [...this.#problems].filter(
      ([key, { kind }]) => key !== getProblemKey({ kind, fingerprint: OVERFLOW_FINGERPRINT })
    )
    for (const [key, aggregator] of named.sort(([, a], [, b]) => b.totalMs - a.totalMs).slice(MAX_PROBLEMS / 2)) {
      const advice = 'Narrow the report with --route, --since or --until to see these one by one.'
      this.#problems.delete(key)
      if (aggregator.isOnRoute)
        this.#getOrCreateProblem({ kind: aggregator.kind, fingerprint: OVERFLOW_FINGERPRINT, advice, time: 0 }).merge(
          aggregator
        )
    }
    this.#warnings.add(
      `The input has over ${formatCount(MAX_PROBLEMS)} problems: some findings of the cheaper ones count under "Various".`
    )
  }

  #warnOfLimit(limit: string): void {
    this.#warnings.add(`Only the first ${limit} are counted. Report on a part of the input to see the others.`)
  }
}
