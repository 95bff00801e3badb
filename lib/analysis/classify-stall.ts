// The one classifier. Findings, hangs, statistics and the test guard all read its result, and nothing revises it.

import { rankBy, sumBy, sumMs } from '../model/math'
import { AFTER_REPLY_MS } from '../model/stage'
import { type Sample, Source, type StallTrace, type TraceRoute } from '../model/stall-trace'
import { type AttributionCandidate, getWorkUncertaintyReason } from './attribution'
import type { FindingDraft } from './create-finding'
import { type BlockContext, describeBlock } from './describe-block'
import { getRestEvidence, getWorkEvidence } from './evidence'
import { getRouteShares } from './shares'
import { getVerdict, isBlockOver, isSlowedByMarking, type Verdict } from './verdict'
import { groupWork, type Work } from './work'

/** One work of a stall, or the rest of it. */
export interface ClassifiedPart {
  /** Absent for the rest. */
  work?: Work
  context: BlockContext
  verdict: Verdict
  thresholdMs: number
  uncertaintyReason?: string
  /** The findings, where a threshold was passed. */
  block?: FindingDraft
  pause?: FindingDraft
}

export interface RouteCharge {
  routeIndex: number
  ms: number
  samples: Sample[]
}

export interface StallClassification {
  parts: ClassifiedPart[]
  /** They sum to the segments' time, less the time in which a callback was stopped. */
  charges: RouteCharge[]
  /** The process was suspended or at a breakpoint. */
  stoppedMs: number
  breakpointMs: number
}

const BACKGROUND_ROUTE_INDEX = 0

const getRoute = (trace: StallTrace, index: number) => trace.routes[index] as TraceRoute

/** A route's own threshold can be above the app's. Its work is still classified, as it may hide a pause. */
const getThresholdMs = (trace: StallTrace, { owner }: Work) =>
  Math.min(getRoute(trace, owner.routeIndex).thresholdMs, trace.limits.thresholdMs)

const getRouteIndex = ({ owner, longest }: Work) =>
  longest.start - (owner.endTime ?? Infinity) > AFTER_REPLY_MS ? BACKGROUND_ROUTE_INDEX : owner.routeIndex

const describePause = ({ pause }: Verdict, time: number, delayedRequests: number): FindingDraft | undefined =>
  pause && { kind: 'pause', ...pause, time, delayedRequests }

function getCandidate(route: TraceRoute, { owner, stage }: Work, isUncertain: boolean): AttributionCandidate {
  const { operation, method, ...name } = route.name
  const request = owner.request && { id: owner.request.id, method: method as string, ...name, ...(owner.request as {}) }
  return { request, operation, stage, isUncertain }
}

function classifyWork(trace: StallTrace, work: Work): ClassifiedPart {
  const { owner, segments } = work
  const [route, thresholdMs] = [getRoute(trace, owner.routeIndex), getThresholdMs(trace, work)]
  const evidence = getWorkEvidence(trace, work)
  const verdict = getVerdict(evidence, thresholdMs)
  const uncertaintyReason = getWorkUncertaintyReason(trace, work)
  const isInFlight = owner.kind === 'request' && (owner.endTime ?? Infinity) > work.start
  const counts = segments.flatMap(({ delayedCount }) => delayedCount ?? [])
  const context: BlockContext = {
    // A message is received after the idle time of its segment.
    time: Math.round(trace.epochOffsetMs + (work.call === undefined ? work.start : work.longest.end - work.longest.ms)),
    evidence,
    candidate: owner.id === 0 ? undefined : getCandidate(route, work, uncertaintyReason !== undefined),
    route,
    delayedRequests: counts.length > 0 ? Math.max(...counts) : trace.delayedCount,
    calls: trace.calls.filter(
      ({ ownerIndex, start }) => ownerIndex === work.ownerIndex && start >= work.start && start <= work.end
    ),
    heap: trace.heap
  }
  const { block, ownMs } = verdict
  // Time that is not the owner's work is subject to the app's threshold, not to the route's.
  const limitMs = block?.isOwnersWork && owner.id !== 0 ? route.thresholdMs : trace.limits.thresholdMs
  const isReported = block !== undefined && owner.kind !== 'self' && isBlockOver(limitMs, block.durationMs, ownMs)
  const pause = describePause(verdict, context.time, context.delayedRequests + Number(isInFlight))
  return {
    work,
    context,
    verdict,
    thresholdMs: limitMs,
    uncertaintyReason,
    ...(isReported && { block: describeBlock({ ...block, call: work.call ?? block.call }, context) }),
    ...(work.ms > thresholdMs && pause && pause.durationMs > trace.limits.thresholdMs && { pause })
  }
}

/** What is left of a stall without its blocks: a burst, a collection or a pause. */
function classifyRest(trace: StallTrace, rest: Work[], blocks: Work[], otherSamples: Sample[]): ClassifiedPart {
  const { thresholdMs } = trace.limits
  const evidence = getRestEvidence(trace, rest, blocks, [...rest.flatMap(({ samples }) => samples), ...otherSamples])
  const verdict = getVerdict(evidence, thresholdMs)
  const usages = rankBy(
    rest.map((work) => ({ route: getRoute(trace, getRouteIndex(work)), ms: work.ms })),
    ({ route }) => route
  )
  const start = blocks.reduce((time, work) => (work.start <= time + 1 ? Math.max(time, work.end) : time), trace.start)
  const context: BlockContext = {
    time: Math.round(trace.epochOffsetMs + start),
    evidence,
    route: usages.find(({ ms }) => ms > sumMs(usages) / 2)?.route,
    delayedRequests: trace.delayedCount + trace.answeredCount,
    calls: [],
    heap: trace.heap
  }
  const cause = verdict.block?.cause === 'gc' || isSlowedByMarking(evidence) ? 'gc' : 'burst'
  const block = verdict.block && describeBlock({ ...verdict.block, cause, call: undefined }, context)
  if (block?.cause === 'burst') block.routes = getRouteShares(usages, sumMs(usages))
  return { context, verdict, thresholdMs, block, pause: describePause(verdict, context.time, context.delayedRequests) }
}

/** @param minWorkMs Longer work gets a part in the result, even if it is below every threshold. */
export function classifyStall(trace: StallTrace, minWorkMs = Infinity): StallClassification {
  const { works, unassignedSamples } = groupWork(trace)
  const exceeds = (work: Work, limitMs: number) => work.longest.source !== Source.Merged && work.ms > limitMs
  const { blocks = [], rest = [] } = Object.groupBy(works, (work) =>
    exceeds(work, getThresholdMs(trace, work)) ? 'blocks' : 'rest'
  )
  const blockParts = blocks.map((work) => classifyWork(trace, work))
  const restMs = sumMs(rest)
  const [longestTurn] = rankBy(rest, ({ turn }) => turn)
  const burst = rest.filter(({ turn }) => turn === longestTurn?.turn)
  const hasRest = sumMs(burst) + trace.oversleptMs > trace.limits.thresholdMs
  const restParts = hasRest ? [classifyRest(trace, burst, blocks, unassignedSamples)] : []
  const shortParts = rest.filter((work) => exceeds(work, minWorkMs)).map((work) => classifyWork(trace, work))

  const restStoppedMs = Math.max(0, (restParts[0]?.verdict.stoppedMs ?? 0) - trace.oversleptMs)
  const charges = [
    ...blockParts.map(({ verdict, uncertaintyReason }, index) => {
      const work = blocks[index] as Work
      const isAttributed = uncertaintyReason === undefined && verdict.block?.isOwnersWork !== false
      const routeIndex = isAttributed ? getRouteIndex(work) : BACKGROUND_ROUTE_INDEX
      return { routeIndex, ms: work.ms - verdict.stoppedMs, samples: verdict.block?.cause === 'gc' ? [] : work.samples }
    }),
    ...Map.groupBy(rest, getRouteIndex)
      .entries()
      .map(([routeIndex, group]) => ({
        routeIndex,
        ms: sumMs(group) * (1 - restStoppedMs / (restMs || 1)),
        samples: group.flatMap(({ samples }) => samples)
      }))
  ]
  const counted = [...blockParts, ...restParts]
  return {
    parts: [...counted, ...shortParts],
    charges,
    stoppedMs: sumBy(counted, ({ verdict }) => verdict.stoppedMs),
    breakpointMs: sumBy(counted, ({ verdict }) => verdict.breakpointMs)
  }
}
