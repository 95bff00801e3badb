// Async context says under which request some work began. These rules say when that does not prove whom it was for.

import type { AttributedRequest, Finding } from '../model/finding'
import { isAppFrame } from '../model/frames'
import { getShare, rankBy } from '../model/math'
import { AFTER_REPLY_MS, Stage } from '../model/stage'
import {
  isLoopCallback,
  type Segment,
  Source,
  type StallTrace,
  type TraceOwner,
  type WeightedStack
} from '../model/stall-trace'
import { getPhase, isInPipeline } from './phase'
import { isCalledByQueue } from './shared-queues'
import { getOwner, type Work } from './work'

export interface AttributionSignals {
  /** Another request or job has been open since this one began. */
  hasOthers: boolean
  /** How long after the reply the work began. Absent if the request had not replied. */
  msSinceReply?: number
  /** It began in the same iteration of the loop as the reply. */
  followsReply?: boolean
  stacks: WeightedStack[]
}

/** The request or job that some work ran under. */
export interface AttributionCandidate {
  /** Absent for a job. */
  request?: Omit<AttributedRequest, 'phase' | 'uncertain'>
  operation?: string
  stage: Stage
  isUncertain?: boolean
}

/** Within this time of a reply, no other request has had a turn. */
const SAME_TURN_MS = 1

/** Why work may have been for another request than that of its context. Absent when there is no such sign. */
export function getUncertaintyReason(signals: AttributionSignals): string | undefined {
  const { hasOthers, msSinceReply = 0, followsReply = msSinceReply <= SAME_TURN_MS, stacks } = signals
  if (msSinceReply > AFTER_REPLY_MS) return 'it began long after the reply'
  if (!hasOthers) return undefined
  if (getShare(stacks, ({ stack }) => isCalledByQueue(stack)) > 0.5) return 'a shared queue called it'
  if (!followsReply && getShare(stacks, ({ stack }) => isInPipeline(stack)) <= 0.5)
    return 'it began after the reply, and other requests have run'
  return undefined
}

/** A queued job that ran in another request's context shows that at its end: its result resumes the one it was for. */
function resumesWaitingRequest(trace: StallTrace, work: Work): boolean {
  const { segments } = trace
  const index = segments.indexOf(work.longest)
  const startIndex = segments.findLastIndex(({ source }, each) => each <= index && isLoopCallback(source))
  const endIndex = segments.findIndex(({ source }, each) => each > index && isLoopCallback(source))
  const callback = segments.slice(startIndex + 1, endIndex < 0 ? undefined : endIndex)
  const hasEnded = ({ endTime = Infinity }: TraceOwner) => endTime <= (callback.at(-1)?.end ?? 0)
  // The first continuation of each other request, if that was waiting and comes after the work.
  const resumed = Array.from(
    Map.groupBy(callback, ({ ownerIndex }) => ownerIndex).values(),
    ([first]) => first as Segment
  ).filter(({ ownerIndex, stage, start }) => {
    const other = getOwner(trace, ownerIndex)
    const wasWaiting = stage !== Stage.BeforeHandler && (other.endTime ?? Infinity) > start
    if (other.id === 0 || start <= work.longest.start || !wasWaiting) return false
    // A request that replied after this work needed it, unless one of another route did the same.
    return !hasEnded(work.owner) || (hasEnded(other) && other.routeIndex !== work.owner.routeIndex)
  })
  const waiter = hasEnded(work.owner) ? resumed.at(-1) : resumed[0]
  if (waiter === undefined || getShare(work.samples, ({ stack }) => isInPipeline(stack)) > 0.5) return false
  // A request that was already queued would have run straight after the long callback.
  return work.stage >= Stage.AfterHandler || getShare(work.samples, ({ step }) => step < waiter.step - 1) > 0.5
}

export function getWorkUncertaintyReason(trace: StallTrace, work: Work): string | undefined {
  const { owner, longest, samples, segments } = work
  const { id, endTime = Infinity, hasOthers = false } = owner
  if (id === 0) return undefined
  // The driver's parsing is for the request that it resumes. The app's own listener may only be notifying that request.
  const listenerSamples =
    longest.ownerIndex === work.ownerIndex ? [] : samples.filter((each) => each.end <= longest.end)
  if (getShare(listenerSamples, ({ stack }) => stack.some(isAppFrame)) > 0.5)
    return "it ran in the app's listener on a shared connection"
  const reason = getUncertaintyReason({
    hasOthers,
    stacks: samples,
    ...(endTime <= longest.start && { msSinceReply: longest.start - endTime }),
    ...(endTime >= trace.start && { followsReply: true })
  })
  if (reason !== undefined || !hasOthers) return reason
  if (getShare(segments, (each) => each.source >= Source.Connection && each.ownerIndex === work.ownerIndex) > 0.5)
    return 'it ran in the callback of a connection that may be shared'
  return resumesWaitingRequest(trace, work) ? 'another request was waiting for its result' : undefined
}

/** The fields of a finding that name the candidate. The phase is the one in which the stacks spent most time. */
export function describeCandidate(
  { request, operation, stage, isUncertain }: AttributionCandidate,
  stacks: WeightedStack[] = []
): Pick<Finding, 'request' | 'operation'> {
  // A job has no `uncertain` field, so it is left out.
  if (request === undefined) return isUncertain ? {} : { operation }
  // A truncated stack has lost the frames that show the phase.
  const phases = stacks
    .filter(({ stack, isTruncated }) => !isTruncated || isInPipeline(stack))
    .map(({ ms, stack }) => ({ ms, phase: getPhase(stack, stage) }))
  const phase = rankBy(phases, (each) => each.phase)[0]?.phase ?? getPhase([], stage)
  return {
    request: { ...request, phase, ...(isUncertain && { uncertain: true }) },
    ...(operation !== undefined && { operation })
  }
}
