// Groups the segments and samples of a stall by whose work they were.

import { WORKER_MESSAGE_CALL } from '../model/api-calls'
import { getOverlapMs, getShare, rankBy, sumMs, type TimeRange } from '../model/math'
import { Stage } from '../model/stage'
import {
  isLoopCallback,
  type Sample,
  type Segment,
  Source,
  type StallTrace,
  type TraceOwner
} from '../model/stall-trace'

/** All that one request or job did in one iteration of the loop. Unrelated background callbacks never add up, so each is one of these. */
export interface Work extends TimeRange {
  ownerIndex: number
  owner: TraceOwner
  /** Counts the iterations of the loop in the stall. Nearly always there is one. */
  turn: number
  ms: number
  segments: Segment[]
  longest: Segment
  /** The request's stage during the longest segment. */
  stage: Stage
  samples: Sample[]
  /** The API that the time went to, where only the order of segments shows that. */
  call?: string
}

export const getOwner = (trace: StallTrace, index: number): TraceOwner => trace.owners[index] as TraceOwner

/** Node deserializes a worker's message before it calls back, so that time precedes the callback's segment. */
function isReceivingMessage(trace: StallTrace, segment: Segment, next: Segment | undefined): next is Segment {
  if (next?.source !== Source.Message || segment.ms <= trace.limits.thresholdMs) return false
  const samples = trace.samples.filter(({ requestTime }) => requestTime >= segment.start && requestTime < segment.end)
  // No callback has woken the sampler of an idle loop.
  if (samples.length === 0) return getOwner(trace, segment.ownerIndex).id === 0
  return getShare(samples, ({ isOutsideCallbacks }) => isOutsideCallbacks === true) > 0.5
}

function groupSegments(trace: StallTrace): Work[] {
  const works = new Map<string, Work>()
  let [turn, callbackCount] = [0, 0]
  let callback: Segment | undefined
  for (const [index, recorded] of trace.segments.entries()) {
    const next = trace.segments[index + 1]
    const isMessage = isReceivingMessage(trace, recorded, next)
    const segment = isMessage ? { ...next, ...recorded, ownerIndex: next.ownerIndex, stage: next.stage } : recorded
    const { kind, resumedIndex } = getOwner(trace, segment.ownerIndex)
    if (isLoopCallback(segment.source)) {
      // The callbacks of one exchange on a connection count as one.
      if (kind !== 'connection' || segment.ownerIndex !== callback?.ownerIndex) callbackCount++
      // Timers end an iteration. A heartbeat that fell due during one of them runs only at the end of the next.
      if (callback?.source === Source.Timer && segment.source !== Source.Timer) turn++
      callback = segment
    }
    // A connection's callback works for the request that it resumes.
    const ownerIndex = resumedIndex ?? (kind === 'connection' ? 0 : segment.ownerIndex)
    const key =
      segment.source === Source.Merged ? `merged ${index}` : `${ownerIndex} ${ownerIndex ? turn : callbackCount}`
    const work = works.getOrInsertComputed(key, () => {
      const { start, end, stage } = segment
      const owner = getOwner(trace, ownerIndex)
      return { ownerIndex, owner, turn, start, end, ms: 0, segments: [], longest: segment, stage, samples: [] }
    })
    work.segments.push(segment)
    work.ms += segment.ms
    work.end = Math.max(work.end, segment.end)
    if (segment.ms < work.longest.ms) continue
    work.longest = segment
    work.stage = kind === 'connection' ? Stage.Handler : segment.stage
    work.call = isMessage ? WORKER_MESSAGE_CALL : undefined
  }
  return [...works.values()]
}

/** The work that had the loop while a stack was being captured. Absent if none had most of that time. */
function findSampledWork(sample: Sample, works: Work[]): Work | undefined {
  const capture = { start: sample.requestTime, end: sample.end }
  const overlaps = works.flatMap((work) =>
    work.end <= capture.start || work.start >= capture.end || (sample.ownerId !== 0 && sample.ownerId !== work.owner.id)
      ? []
      : work.segments.map((each) => ({
          work,
          ms: (getOverlapMs(each, capture) * each.ms) / (each.end - each.start || 1)
        }))
  )
  const [top] = rankBy(overlaps, ({ work }) => work)
  return top !== undefined && top.ms > sumMs(overlaps) / 2 ? top.work : undefined
}

/** Each sample's `ms` is limited to the range of its work, if that is long, or else to that of the stall. */
export function groupWork(trace: StallTrace): { works: Work[]; unassignedSamples: Sample[] } {
  const works = groupSegments(trace)
  const unassignedSamples: Sample[] = []
  for (const sample of trace.samples) {
    const work = findSampledWork(sample, works)
    // A sample of shorter work also stands for the work around it that no sample hit.
    const ms = getOverlapMs(sample, work && work.ms > trace.limits.thresholdMs / 2 ? work : trace)
    if (ms > 0 && work?.call === undefined) (work?.samples ?? unassignedSamples).push({ ...sample, ms })
  }
  return { works, unassignedSamples }
}
