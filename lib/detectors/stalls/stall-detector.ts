// Waits until all evidence of a stall has arrived, classifies it, and passes on the findings and the loop times.

import { type ClassifiedPart, classifyStall } from '../../analysis/classify-stall'
import { createFinding, type FindingDraft } from '../../analysis/create-finding'
import { BurstSeries, describeSaturation } from '../../analysis/saturation'
import { type DelayingStall, type Owner, type Route } from '../../instrumentation/context/owner'
import type { Recorder } from '../../instrumentation/loop/recorder'
import type { RecordedSegment } from '../../instrumentation/loop/segments'
import type { RouteTime } from '../../instrumentation/loop/trace-buffer'
import type { Delay } from '../../model/delay'
import { rankBy, sumMs } from '../../model/math'
import type { Limits } from '../../model/stall-trace'
import type { Detector, Emit, Observation } from '../detector'
import type { BeatUsage } from '../loop-stats'
import { logClassification } from './debug-log'
import type { LinkedTrace, RecordedStall, TraceBuilder } from './trace-builder'

export interface StallDetectorDependencies {
  /** For work that belongs to no route. */
  limits: Readonly<Limits & { minWorkMs: number; minThresholdMs: number }>
  recorder: Recorder
  builder: TraceBuilder
  /** Whether the watchdog has posted all that it recorded up to `time`. */
  hasPostedUntil(time: number): boolean
  onUsage(usage: BeatUsage): void
  /** Receives each long work, whether or not it passed a threshold. */
  onWork(part: ClassifiedPart, owner: Owner): void
}

interface PendingStall extends RecordedStall {
  observation: Observation
  /** A connection's callback may yet resume one of these. */
  hasRequestsInFlight: boolean
}

/** How long a report waits for a watchdog thread that is starting or starved, or for a connection to resume a request. */
export const EVIDENCE_TIMEOUT_MS = 700
/** How long it waits for a large source map to be parsed. */
const SOURCE_MAP_TIMEOUT_MS = 5000

function getBehind({ verdict, context: { candidate } }: ClassifiedPart, isFinal: boolean): Delay['behind'] {
  if (candidate === undefined || !verdict.block?.isOwnersWork) return {}
  const { request, operation, isUncertain } = candidate
  // Until the timekeeper has posted, a wait may have been a freeze.
  const uncertain = isUncertain || (!isFinal && verdict.block.cause === 'sync-wait')
  return { ...request, ...(operation !== undefined && { operation }), ...(uncertain && { uncertain }) }
}

export class StallDetector implements Detector {
  readonly #dependencies: StallDetectorDependencies
  readonly #emit: Emit
  readonly #bursts = new BurstSeries()
  readonly #pending: PendingStall[] = []
  #lastInFlightCount = 0

  constructor(dependencies: StallDetectorDependencies, emit: Emit) {
    this.#dependencies = dependencies
    this.#emit = emit
  }

  /** When the oldest stall that is not yet classified began. */
  get pendingSince(): number | undefined {
    return this.#pending[0]?.observation.start
  }

  /** The lag that is not yet in the statistics. */
  get pendingLagMs(): number {
    return this.#pending.reduce((max, { observation }) => Math.max(max, observation.lateMs), 0)
  }

  beat(observation: Observation): boolean {
    const { recorder, onUsage } = this.#dependencies
    if (observation.segments === undefined) onUsage({ ...observation, lagMs: observation.lateMs })
    else this.#addStall(observation, observation.segments)
    this.#lastInFlightCount = recorder.requests.inFlightCount
    return this.#report(observation.end)
  }

  flush(): void {
    this.#report(Infinity)
  }

  #addStall(observation: Observation, segments: RecordedSegment[]): void {
    const { recorder, limits } = this.#dependencies
    const { end, lateMs, oversleptMs, calls } = observation
    const stall = this.#createStall(segments, calls)
    const rest = segments.filter(({ delayed }) => delayed === undefined)
    const restMs = sumMs(rest) + oversleptMs
    const culprit = rankBy(rest, ({ owner }) => owner).find(({ ms }) => ms > restMs / 2)?.owner
    const inFlightCount = recorder.requests.listInFlight().length
    this.#pending.push({
      ...stall,
      observation,
      oversleptMs,
      // A loop that overslept has been stalled since its timer was due.
      ...(oversleptMs > 1 && { start: end - Math.max(lateMs, sumMs(segments) + oversleptMs) }),
      delayed: restMs > limits.thresholdMs ? recorder.delays.addStall(restMs, culprit) : undefined,
      answeredCount: Math.max(0, this.#lastInFlightCount - inFlightCount),
      hasRequestsInFlight: inFlightCount > 0
    })
  }

  #createStall(segments: RecordedSegment[], calls: RecordedStall['calls']): RecordedStall {
    const { requests } = this.#dependencies.recorder
    const ownersWithOthers = new Set(
      segments.flatMap(({ owner }) => (owner.id !== 0 && requests.hasOthers(owner) ? owner : []))
    )
    const [start, end] = [segments[0]?.start ?? 0, segments.reduce((time, each) => Math.max(time, each.end), 0)]
    return { start, end, segments, calls, ownersWithOthers, oversleptMs: 0, answeredCount: 0 }
  }

  /** Reports what is complete at `time`. Returns whether more is pending. */
  #report(time: number): boolean {
    while (this.#pending[0] !== undefined && this.#isComplete(this.#pending[0], time))
      this.#classify(this.#pending.shift() as PendingStall)
    const { bursts = [], isSaturation = false } = this.#bursts.take(this.pendingSince ?? time) ?? {}
    for (const draft of isSaturation ? [describeSaturation(bursts)] : bursts.map(({ draft }) => draft))
      this.#emit(createFinding(draft))
    this.#dependencies.builder.discardBefore((this.pendingSince ?? time) - EVIDENCE_TIMEOUT_MS)
    return this.#pending.length > 0 || !this.#bursts.isEmpty
  }

  /** Whose work a stall was. Before its classification, this uses the evidence so far. */
  getBehind(delaying: DelayingStall, currentCalls: RecordedStall['calls']): Delay['behind'] {
    if (delaying.behind !== undefined) return delaying.behind
    const pending = this.#pending.find((each) => [each, ...each.segments].some(({ delayed }) => delayed === delaying))
    const stall = pending ?? this.#createStall(this.#dependencies.recorder.buffer.getTurnSegments(), currentCalls)
    const linked = this.#dependencies.builder.build(stall)
    this.#setBehind(stall, linked, classifyStall(linked.trace).parts, false)
    return (delaying.behind ??= {})
  }

  #isComplete(stall: PendingStall, time: number): boolean {
    const { builder, hasPostedUntil, limits } = this.#dependencies
    const {
      observation: { end },
      segments,
      delayed,
      hasRequestsInFlight
    } = stall
    const isUnresumed = ({ owner, ms }: (typeof segments)[number]) =>
      ms > limits.thresholdMs / 2 && owner.isConnection && owner.resumed === undefined
    const hasEvidence = () =>
      hasPostedUntil(end) &&
      delayed?.isFinal !== false &&
      segments.every((segment) => segment.delayed?.isFinal !== false && !(hasRequestsInFlight && isUnresumed(segment)))
    // Node reports a collection only on the loop's next iteration.
    if (time <= end || (time - end <= EVIDENCE_TIMEOUT_MS && !hasEvidence())) return false
    return builder.isReady(stall) || time - end > SOURCE_MAP_TIMEOUT_MS
  }

  #classify(stall: PendingStall): void {
    const { builder, limits, onUsage, onWork } = this.#dependencies
    const linked = builder.build(stall)
    const classification = classifyStall(linked.trace, limits.minWorkMs)
    const { parts, charges, stoppedMs, breakpointMs } = classification
    logClassification(linked.trace, classification)
    this.#setBehind(stall, linked, parts, true)

    const { observation, segments } = stall
    const routeTimes: RouteTime[] = [
      // The beat's time outside the stall stays as it was recorded.
      ...observation.routeTimes,
      ...segments.map(({ route, ms }) => ({ route, ms: -ms, count: 0 })),
      ...charges.map(({ routeIndex, ...charge }) => ({ ...charge, route: getRoute(linked, routeIndex), count: 0 }))
    ]
    // The timer was due up to one beat after a block began, so its lateness alone would understate the block.
    const lagMs = Math.max(observation.lateMs, ...parts.map(({ work }) => work?.ms ?? 0)) - breakpointMs
    const selfMs = parts.find(({ work }) => work?.owner.kind === 'self')?.verdict.ownMs
    onUsage({ ...observation, routeTimes, lagMs: Math.max(0, lagMs), stoppedMs, selfMs })

    for (const part of parts) {
      const owner = part.work && (linked.owners[part.work.ownerIndex] as Owner)
      if (owner !== undefined) owner.loopMs -= part.verdict.stoppedMs
      if (part.pause !== undefined) this.#emit(createFinding(part.pause))
      if (part.block !== undefined) this.#reportBlock(part.block, part, linked, owner)
      if (owner !== undefined) onWork(part, owner)
    }
  }

  #reportBlock(draft: FindingDraft, part: ClassifiedPart, { trace }: LinkedTrace, owner: Owner | undefined): void {
    const culprit = part.verdict.block?.isOwnersWork && !owner?.isBackground ? owner : undefined
    const isHang = draft.durationMs >= (culprit?.route.label ?? trace.limits).hangMs
    // A burst that has been logged as a hang is a problem of its own, however busy the loop is.
    if (draft.cause === 'burst' && !isHang) return this.#bursts.add(trace, draft, part.context)
    if (isHang) this.#emit(createFinding({ ...draft, kind: 'hang' }), culprit)
    this.#emit(createFinding(draft), culprit)
  }

  #setBehind(stall: RecordedStall, { trace }: LinkedTrace, parts: ClassifiedPart[], isFinal: boolean): void {
    const { delayed } = stall
    if (delayed !== undefined) delayed.behind = {}
    // Shortest first, so that the longest decides for the stall as a whole.
    for (const part of parts.toSorted((a, b) => (a.work?.ms ?? Infinity) - (b.work?.ms ?? Infinity))) {
      const recorded = part.work?.segments.flatMap(
        (each) => stall.segments[trace.segments.indexOf(each)]?.delayed ?? []
      )
      for (const each of recorded?.length ? recorded : [delayed]) if (each) each.behind = getBehind(part, isFinal)
    }
  }
}

const getRoute = ({ routes }: LinkedTrace, index: number) => (routes[index] as Route).countedAs
