// Selects the measurements of a trace that concern one part of its stall.

import { SPAWN_CALL } from '../model/api-calls'
import { isAppFrame } from '../model/frames'
import { getOverlapMs, sumBy, sumMs, type TimeRange } from '../model/math'
import { addCallTimes, type CallTimes, createCallTimes, type Sample, type StallTrace } from '../model/stall-trace'
import { addThreadTime, type ThreadTime, ZERO_THREAD_TIME } from '../model/thread-time'
import type { Work } from './work'

export interface Evidence
  extends ThreadTime,
    CallTimes,
    Pick<StallTrace, 'hasSchedulerStats' | 'hasTimekeeper' | 'isDebuggerAttached' | 'isWritingToStdio'> {
  durationMs: number
  /** Time that the timekeeper's thread lost as well. */
  frozenMs: number
  longestFreezeMs: number
  /** The container's CPU quota ran out meanwhile. */
  isThrottled: boolean
  collectionsMs: number[]
  markingMs: number
  samples: Sample[]
}

/** Work that used this many thresholds of CPU time is a block whatever froze meanwhile. */
const CERTAIN_THRESHOLDS = 10
/** A native call that allocates, such as `JSON.parse`, spends less of its time in collections. */
const COLLECTOR_SHARE = 0.8
/** Node prepares a child's pipes and environment between announcing it and forking. */
const FORK_LEAD_MS = 10
/** A longer freeze is more likely a real one that happened to follow a fork. */
const MAX_FORK_FREEZE_MS = 1000
/** About how much of the heap V8's threads process in a millisecond. */
const COLLECTED_BYTES_PER_MS = 1e6

/** A fork stalls every thread that touches memory, so it delays the sampler and the timekeeper too. */
const hasFork = ({ forkTimes }: StallTrace, { start, end }: TimeRange) =>
  forkTimes.some((time) => time >= start - FORK_LEAD_MS && time <= end)

/** A late sample was not delayed by an unknown native call if a collection or a fork explains it. */
function explainLateSample(trace: StallTrace, sample: Sample): Sample {
  if (!sample.isApproximate) return sample
  const capture = { start: sample.requestTime, end: sample.end }
  const collectingMs = sumBy(trace.collections, (range) => getOverlapMs(range, capture))
  if (collectingMs > (capture.end - capture.start) * COLLECTOR_SHARE) return { ...sample, isApproximate: false }
  return hasFork(trace, sample) ? { ...sample, call: sample.call ?? SPAWN_CALL } : sample
}

/** @param getInsideMs How much of a range lies inside this part of the stall. */
function collectEvidence(
  trace: StallTrace,
  works: Work[],
  samples: Sample[],
  getInsideMs: (range: TimeRange) => number
): Evidence {
  const { hasSchedulerStats, hasTimekeeper, isDebuggerAttached, isWritingToStdio, heap, limits } = trace
  const segments = works.flatMap((work) => work.segments)
  const durationMs = sumMs(works)
  const time = segments.reduce((total, { threadTime }) => addThreadTime(total, threadTime), ZERO_THREAD_TIME)
  const callTimes = segments.reduce((total, segment) => addCallTimes(total, segment.callTimes), createCallTimes())
  callTimes.waitMs = Math.max(callTimes.waitMs, sumMs(samples.filter(({ call }) => call === 'Atomics.wait')))

  // An uncertain freeze may only excuse unexplained time. Over a long block such freezes would add up to a false pause.
  const isExplained =
    callTimes.ioMs + callTimes.waitMs > durationMs / 2 || time.cpuMs > CERTAIN_THRESHOLDS * limits.thresholdMs
  const freezes = trace.freezes
    .filter(
      (freeze) => (freeze.isCertain || !isExplained) && (freeze.ms > MAX_FORK_FREEZE_MS || !hasFork(trace, freeze))
    )
    .map((freeze) => ({ ...freeze, ms: Math.min(freeze.ms, getInsideMs(freeze)) }))
    .filter(({ ms }) => ms > 0)
  // The timekeeper can be delayed alone, as when it starts. A thread that serves samples promptly is not frozen.
  const responsiveMs = sumMs(samples.filter(({ isLate, stack }) => isLate === false && stack.length > 0))
  const maxFrozenMs = freezes.some(({ isCertain }) => isCertain) ? Infinity : Math.max(0, durationMs - responsiveMs)
  return {
    durationMs,
    ...time,
    // The other threads also compile code and run workers. Only what this heap could need of them is the collector's.
    otherThreadsMs: Math.min(time.otherThreadsMs, (heap?.usedBytes ?? 0) / COLLECTED_BYTES_PER_MS),
    ...callTimes,
    frozenMs: Math.min(sumMs(freezes), maxFrozenMs),
    longestFreezeMs: freezes.reduce((longest, { ms }) => Math.max(longest, ms), 0),
    isThrottled: freezes.some(({ isThrottled }) => isThrottled),
    collectionsMs: trace.collections.map(getInsideMs),
    markingMs: sumBy(trace.markings, getInsideMs),
    samples: samples.map((sample) => explainLateSample(trace, sample)),
    hasSchedulerStats,
    hasTimekeeper,
    isDebuggerAttached,
    isWritingToStdio
  }
}

const getWorkOverlapMs = (range: TimeRange, { segments }: Work) =>
  sumBy(segments, (segment) => Math.min(segment.ms, getOverlapMs(range, segment)))

export const getWorkEvidence = (trace: StallTrace, work: Work): Evidence =>
  collectEvidence(trace, [work], work.samples, (range) => getWorkOverlapMs(range, work))

/** For all of a stall but its `blocks`. */
export function getRestEvidence(trace: StallTrace, rest: Work[], blocks: Work[], samples: Sample[]): Evidence {
  const getInsideMs = (range: TimeRange) =>
    Math.max(0, getOverlapMs(range, trace) - sumBy(blocks, (work) => getWorkOverlapMs(range, work)))
  const evidence = collectEvidence(trace, rest, samples, getInsideMs)
  const durationMs = evidence.durationMs + trace.oversleptMs
  // On a busy machine, a wait that no stack shows is for a lock whose holder was preempted. It counts as steal time.
  const isUnseenWait = evidence.runQueueMs > durationMs / 4 && samples.every(({ stack }) => !stack.some(isAppFrame))
  return {
    ...evidence,
    durationMs,
    // A loop that slept for longer than its timer allowed was not running, whatever the timekeeper saw.
    frozenMs: Math.max(evidence.frozenMs, trace.oversleptMs - evidence.runQueueMs),
    slices: isUnseenWait ? 0 : evidence.slices
  }
}
