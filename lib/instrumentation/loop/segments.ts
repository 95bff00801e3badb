import { sumMs } from '../../model/math'
import { addCallTimes, createCallTimes, type Segment, Source, type WeightedStack } from '../../model/stall-trace'
import { addThreadTime } from '../../model/thread-time'
import type { Owner, Route } from '../context/owner'
import type { DelayedRequests } from './delayed-requests'

/** A segment that still refers to live objects. */
export interface RecordedSegment extends Omit<Segment, 'ownerIndex' | 'delayedCount'> {
  owner: Owner
  /** The route that the fold added its time to. */
  route: Route
  delayed?: DelayedRequests
  /** Long native calls whose stacks the test guard took. */
  nativeCalls?: WeightedStack[]
}

export const MAX_SEGMENTS = 2000
/** After merging, at most this many segments and this many owners remain distinct. */
const MAX_DISTINCT = 400

/** Bounds a list without losing time: short segments merge by owner, and those of minor owners by route. */
export function compactSegments(segments: RecordedSegment[]): RecordedSegment[] {
  if (segments.length <= MAX_SEGMENTS) return segments
  const minorMs = sumMs(segments) / MAX_DISTINCT
  const ownerMs = new Map<Owner, number>()
  for (const { owner, ms } of segments) ownerMs.set(owner, (ownerMs.get(owner) ?? 0) + ms)
  const merged = new Map<object, RecordedSegment>()
  for (const segment of segments) {
    const { owner, route, source, ms } = segment
    const isDistinct = source !== Source.Merged && ms > minorMs && segment.end - segment.start < 2 * ms
    const isMinor = source === Source.Merged || owner.isBackground || (ownerMs.get(owner) as number) <= minorMs
    const key = isDistinct ? segment : isMinor || route !== owner.route.countedAs ? route : owner
    const total = merged.get(key)
    if (total === undefined) {
      merged.set(
        key,
        isDistinct ? segment : { ...segment, source: key === route ? Source.Merged : Source.Continuation }
      )
      continue
    }
    if (ms > total.ms / 2 || total.stage === 0) total.stage = segment.stage
    total.ms += ms
    total.end = Math.max(total.end, segment.end)
    total.threadTime = addThreadTime(total.threadTime, segment.threadTime)
    if (segment.callTimes) total.callTimes = addCallTimes(total.callTimes ?? createCallTimes(), segment.callTimes)
  }
  return [...merged.values()]
}
