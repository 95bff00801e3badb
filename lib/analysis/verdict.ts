// Decides whether some time was caused by the app, the machine, both or neither.

import { getApiCall, isIoCall, isLogWrite, isStreamWrite, STDOUT_CALL } from '../model/api-calls'
import type { BlockCause, PauseCause } from '../model/finding'
import { isLoaderFrame } from '../model/frames'
import { getShare, rankBy, sumBy, sumMs } from '../model/math'
import type { Sample } from '../model/stall-trace'
import type { Evidence } from './evidence'

export interface Block {
  cause: BlockCause
  durationMs: number
  /** False for a collection, for work outside any callback, and for a wait that may have been a freeze. */
  isOwnersWork: boolean
  call?: string
}

export interface Verdict {
  /** The process was suspended or at a breakpoint. This time counts in no figure. */
  stoppedMs: number
  breakpointMs: number
  /** The time without `stoppedMs` and without waiting for a CPU. */
  ownMs: number
  /** The part of `ownMs` in which the thread slept. */
  waitedMs: number
  block?: Block
  pause?: { cause: PauseCause; durationMs: number }
}

/** On a contended CPU, work is still a block when its owner caused most of it, and this share of the threshold. */
const CONTENDED_SHARE = 0.7
/** Without scheduler statistics: a waiting thread uses less of its time than this, and a starved one more. */
const WAITING_CPU_SHARE = 0.1
/** Two callbacks of equal length take half each, where sampling error alone would make them a chain. */
const LONGEST_LINK_SHARE = 0.45
/** With less of a stall in a collection or its marking, that may only have coincided with it. */
const COLLECTING_SHARE = 0.8
/** A thread that waited for a CPU for less of a stall caused that stall by its own work. */
const HELD_BACK_SHARE = 0.3

const clampMs = (ms: number, maxMs: number) => Math.max(0, Math.min(ms, maxMs))

const isMostly = (samples: Sample[], matches: (sample: Sample) => unknown) =>
  getShare(samples, (sample) => Boolean(matches(sample))) > 0.5

/** Splits the time in which the thread did not run by its cause. */
function splitOffCpuTime(evidence: Evidence, gcMs: number) {
  const { durationMs, cpuMs, otherThreadsMs, isThrottled } = evidence
  const queuedMs = clampMs(evidence.runQueueMs, durationMs)
  // Marking can go on for long with little work, so it counts only while the process's own threads fill a CPU.
  const markingMs = otherThreadsMs > queuedMs ? evidence.markingMs : 0
  // Waiting behind V8's collector threads is part of the collection, unless they ran too little to explain it.
  const behindCollectorsMs = otherThreadsMs > queuedMs / 2 ? Math.min(otherThreadsMs, queuedMs, gcMs + markingMs) : 0
  const offCpuMs = clampMs(durationMs - cpuMs - queuedMs, durationMs)
  const frozenMs = clampMs(evidence.frozenMs, offCpuMs)
  const unknownMs = clampMs(offCpuMs - frozenMs - evidence.ioMs - evidence.waitMs, offCpuMs)
  // A wait in native code that is shorter than the queueing was most likely for a lock whose holder was preempted.
  const isPreempted = unknownMs < queuedMs && isMostly(evidence.samples, ({ isLate }) => isLate)
  // A thread that never gave up its CPU cannot have waited: the hypervisor took that time.
  const hasStealTime = evidence.hasSchedulerStats
    ? evidence.slices === 0 || isPreempted
    : cpuMs > (durationMs - frozenMs) * WAITING_CPU_SHARE
  const stealMs = hasStealTime ? unknownMs : 0
  const breakpointMs = evidence.isDebuggerAttached ? unknownMs - stealMs : 0
  return {
    behindCollectorsMs,
    suspendedMs: isThrottled ? 0 : frozenMs,
    starvedMs: queuedMs - behindCollectorsMs + stealMs + (isThrottled ? frozenMs : 0),
    breakpointMs,
    unverifiedMs: evidence.hasTimekeeper ? 0 : unknownMs - stealMs - breakpointMs,
    waitedMs: offCpuMs - frozenMs - stealMs - breakpointMs
  }
}

/** Whether no one callback took most of the time. */
export const isChain = (samples: Sample[]): boolean =>
  (rankBy(samples, ({ step }) => step)[0]?.ms ?? Infinity) < sumMs(samples) * LONGEST_LINK_SHARE

/** Marking alone proves nothing, since any stall postpones its end, even on a small heap. */
export function isSlowedByMarking(evidence: Evidence): boolean {
  const { collectionsMs, markingMs, otherThreadsMs, runQueueMs, durationMs } = evidence
  return (
    sumBy(collectionsMs, (ms) => ms) + markingMs > durationMs * COLLECTING_SHARE &&
    otherThreadsMs > durationMs &&
    runQueueMs > durationMs * HELD_BACK_SHARE
  )
}

const isStdioWait = ({ stack, call }: Sample) =>
  isLogWrite(stack) || ((call ?? getApiCall(stack)) === undefined && isStreamWrite(stack))

function getCause(evidence: Evidence, ownMs: number, waitedMs: number): Pick<Block, 'cause' | 'call'> {
  const { samples, durationMs, ioMs, isWritingToStdio } = evidence
  const isWait = waitedMs > ownMs / 2
  const halfMs = (durationMs - clampMs(evidence.frozenMs, durationMs - ownMs)) / 2
  if (isMostly(samples, ({ stack }) => stack.some(isLoaderFrame))) return { cause: 'module-load' }
  if (isWait && (isWritingToStdio || isMostly(samples, isStdioWait))) return { cause: 'sync-io', call: STDOUT_CALL }
  if (ioMs > halfMs || isMostly(samples, ({ stack, call }) => isIoCall(call ?? getApiCall(stack))))
    return { cause: 'sync-io' }
  if (isWait) return { cause: ioMs > waitedMs / 2 ? 'sync-io' : 'sync-wait' }
  return { cause: isChain(samples) ? 'microtasks' : 'cpu' }
}

export const isBlockOver = (thresholdMs: number, durationMs: number, ownMs: number): boolean =>
  ownMs > thresholdMs || (durationMs > thresholdMs && ownMs > durationMs / 2 && ownMs > thresholdMs * CONTENDED_SHARE)

export function getVerdict(evidence: Evidence, thresholdMs: number): Verdict {
  const { cpuMs, collectionsMs, samples } = evidence
  const gcMs = sumBy(collectionsMs, (ms) => ms)
  const { behindCollectorsMs, suspendedMs, starvedMs, breakpointMs, unverifiedMs, waitedMs } = splitOffCpuTime(
    evidence,
    gcMs
  )
  const durationMs = evidence.durationMs - suspendedMs - breakpointMs
  const ownMs = durationMs - starvedMs
  const isBlock = isBlockOver(thresholdMs, durationMs, ownMs)
  const verdict: Verdict = { stoppedMs: suspendedMs + breakpointMs, breakpointMs, ownMs, waitedMs }
  const lostMs = suspendedMs + (isBlock ? 0 : starvedMs)
  // When neither part passes the threshold but both together do, it was the machine that made this a stall.
  const pauseMs = isBlock || lostMs > thresholdMs ? lostMs : lostMs + ownMs
  if (pauseMs > thresholdMs)
    verdict.pause = { cause: suspendedMs > lostMs / 2 ? 'suspended' : 'cpu-starved', durationMs: pauseMs }
  if (!isBlock) return verdict

  // A collection that the owner only happened to trigger is not its work, be it one long one or several in a row.
  const collectorMs = Math.min(ownMs, Math.max(gcMs - starvedMs, behindCollectorsMs))
  const isGc =
    collectionsMs.some((ms) => ms > durationMs / 2) ||
    (gcMs > durationMs / 2 && durationMs - gcMs <= thresholdMs) ||
    (isSlowedByMarking(evidence) && cpuMs - gcMs + waitedMs <= thresholdMs) ||
    (collectorMs > ownMs / 2 && ownMs - collectorMs <= thresholdMs * CONTENDED_SHARE)
  // A collection also waits for its own threads, whose time in the run queue we do not see.
  if (isGc && evidence.runQueueMs > 0 && cpuMs + evidence.otherThreadsMs < thresholdMs)
    return { ...verdict, pause: verdict.pause ?? { cause: 'cpu-starved', durationMs } }
  const outsideMs = sumMs(samples.filter(({ isOutsideCallbacks }) => isOutsideCallbacks))
  verdict.block = {
    ...(isGc ? { cause: 'gc' } : getCause(evidence, ownMs, waitedMs)),
    durationMs,
    isOwnersWork: !isGc && Math.max(outsideMs, unverifiedMs) <= evidence.durationMs / 2
  }
  return verdict
}
