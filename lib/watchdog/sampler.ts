// The thread that takes the watched thread's stack: often while its heartbeat is late, and seldom while it is merely
// busy. Taking one can block for seconds, which is why another thread keeps time.

import { readSample } from '../analysis/sample'
import { Flag, Time } from '../instrumentation/shared-state'
import type { Frame } from '../model/finding'
import type { Sample } from '../model/stall-trace'
import { createStackCapturer } from './capture'
import { watchThreadLimits } from './kernel'
import { getSourceAt } from './source-files'
import { data, isStopped, now, ownClock, postMessage, shared, sleep, sleepWhileParked, watchedClock } from './thread'

const POLL_MS = 3
/** A timer is often this late with nothing wrong. */
const GRACE_MS = 2
/** Each check wakes a thread. At this period, at least two thirds of the shortest block are sampled. */
const BEATS_PER_CHECK = 1.5
/** The mean time between two samples of a busy loop: 1,200 a minute rank its functions to within 3 points. */
const PROFILE_PERIOD_MS = 50
/**
 * Samples thin out as a segment grows, so their number grows with the logarithm of its duration. A worker gets fewer,
 * because each is a chance to delay its termination (see termination.ts).
 */
const SAMPLES_PER_SEGMENT_AGE = data.isWorker ? 2 : 25
/** And more slowly as a stall of many segments does. */
const SAMPLES_PER_STALL_AGE = 200
/** The timekeeper needs the samples only of stalls that may become hangs. */
const SHARE_FROM_MS = 40
const MAX_SAMPLES_PER_STALL = 2000
/** A thread that has used less CPU time since its last sample is still in the same wait. */
const STILL_WAITING_CPU_MS = 0.2
/** After this much time in the run queue during a capture, the machine counts as contended for a while. */
const CONTENDED_QUEUE_MS = 1
const CONTENDED_FOR_MS = 500
const PARKED_TIMEOUT_MS = 60_000

const { flags, times } = shared
const captureStack = data.capture && createStackCapturer(data.capture)
const canStartThread = watchThreadLimits()

/** A sample is also late when either thread waits for a CPU, and its top frame is then the right one. */
const getQueuedMs = () => watchedClock.read().runQueueMs + ownClock.read().runQueueMs

let lastQueuedMs = getQueuedMs()
let contendedUntil = 0
let fastestMs = Infinity

function captureFrames(): Frame[] | undefined {
  Atomics.store(flags, Flag.Capturing, 1)
  const frames = isStopped() || Atomics.load(flags, Flag.Exiting) === 1 ? undefined : captureStack?.()
  Atomics.store(flags, Flag.Capturing, 0)
  Atomics.notify(flags, Flag.Capturing)
  return frames
}

function takeSample(start: number): Sample {
  // The capture library starts a thread for each stack, and aborts the process if it cannot.
  const [isAllowed, queuedBeforeMs] = [canStartThread(), getQueuedMs()]
  const [requestTime, ownerId, step] = [now(), flags[Flag.OwnerId], flags[Flag.Step]]
  times[Time.LastRequest] = requestTime
  const frames = isAllowed ? captureFrames() : undefined
  const end = now()
  const range = {
    start,
    requestTime,
    end,
    ms: end - start,
    step,
    ownerId: flags[Flag.OwnerId] === ownerId ? ownerId : 0
  }
  if (frames === undefined) return { ...range, stack: [] }
  const queuedMs = getQueuedMs()
  if (queuedMs - lastQueuedMs > CONTENDED_QUEUE_MS) contendedUntil = end + CONTENDED_FOR_MS
  lastQueuedMs = queuedMs
  fastestMs = Math.min(fastestMs, end - requestTime)
  const lateMs = end - requestTime - (queuedMs - queuedBeforeMs)
  const sample = readSample(frames, lateMs, getSourceAt, { isContended: end < contendedUntil, fastestMs })
  // The step was read before the interrupt, so it says nothing of a native call that began in between.
  return { ...range, ...sample, ...(step === 0 && !sample.isLate && { isOutsideCallbacks: true }) }
}

/** An interrupt would wake a waiting thread, and on a busy machine turn its wait into time in the run queue. */
const isStillWaiting = (last: Sample, cpuMs: number) =>
  last.call === 'Atomics.wait' &&
  last.step === flags[Flag.Step] &&
  watchedClock.read().cpuMs - cpuMs < STILL_WAITING_CPU_MS

function sampleStall(): void {
  const [beatCount, stallStart] = [flags[Flag.BeatCount], times[Time.BeatDue]]
  const samples: Sample[] = []
  // Equal stacks are one array, which the watched thread then copies and resolves once.
  const stacks = new Map<string, Frame[]>()
  let [postedCount, sampledUntil, cpuMs] = [0, now() - POLL_MS, 0]
  const postSamples = () => {
    if (postedCount < samples.length) postMessage({ samples: samples.slice(postedCount) })
    postedCount = samples.length
  }
  for (; Atomics.load(flags, Flag.BeatCount) === beatCount && !isStopped(); sleep(POLL_MS)) {
    const ageMs = now() - stallStart
    const periodMs = Math.max(
      (now() - times[Time.SegmentStart]) / SAMPLES_PER_SEGMENT_AGE,
      ageMs / SAMPLES_PER_STALL_AGE
    )
    if (samples.length >= MAX_SAMPLES_PER_STALL || now() - sampledUntil < periodMs) continue
    // Time that this thread spent waiting for a CPU does not belong to the next stack.
    const start = Math.max(sampledUntil, now() - 2 * Math.max(POLL_MS, periodMs))
    const last = samples.at(-1)
    const sample =
      last && isStillWaiting(last, cpuMs) ? { ...last, start, end: now(), ms: now() - start } : takeSample(start)
    sample.stack = stacks.getOrInsert(JSON.stringify([sample.stack, sample.isApproximate]), sample.stack)
    sampledUntil = sample.end
    cpuMs = watchedClock.read().cpuMs
    samples.push(sample)
    if (ageMs > SHARE_FROM_MS) data.peer.postMessage(sample)
    // `delayOf()` may need them before the stall is over.
    if (samples.length >= 2 * postedCount) postSamples()
  }
  postSamples()
}

/** A busy loop is often a little late with nothing wrong, and a stack costs it more than a request does. */
function isStalled(): boolean {
  const [due, beatMs] = [times[Time.BeatDue], times[Time.BeatMs]]
  return now() >= Math.max(due + GRACE_MS, Math.min(times[Time.SegmentStart] + beatMs / 2, due + 2 * beatMs))
}

function sampleBusyLoop(elapsedMs: number): void {
  if (flags[Flag.Profiling] === 0 || Math.random() * PROFILE_PERIOD_MS > elapsedMs) return
  const sample = { ...takeSample(now()), ms: PROFILE_PERIOD_MS }
  postMessage({ samples: [sample] })
  if (sample.end - sample.start > SHARE_FROM_MS) data.peer.postMessage(sample)
}

while (!isStopped()) {
  const wasStalled = isStalled()
  if (wasStalled) sampleStall()
  times[Time.SampledUntil] = now()
  if (wasStalled) continue
  if (flags[Flag.Parked] === 1) sleepWhileParked(PARKED_TIMEOUT_MS)
  else {
    // The jitter keeps samples out of phase with the heartbeat and with periodic work.
    const periodMs = times[Time.BeatMs] * BEATS_PER_CHECK * (0.75 + Math.random() / 2)
    sleep(periodMs)
    if (flags[Flag.Parked] === 0 && !isStalled()) sampleBusyLoop(periodMs)
  }
}
