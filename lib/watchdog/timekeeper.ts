// The thread that keeps time while the watched one cannot. It records when it lost time itself, which distinguishes a
// stopped process from a blocked one. It also reports hangs, and reads large source files.

import { Flag, Time } from '../instrumentation/shared-state'
import type { ResolveRequest } from '../instrumentation/stacks/stack-resolver'
import type { Freeze, Sample } from '../model/stall-trace'
import { getThreadTimeDelta, ZERO_THREAD_TIME } from '../model/thread-time'
import { type HangListener, HangTracker } from './hang-tracker'
import { mayHaveClient, watchThrottling } from './kernel'
import { receiveAll } from './ports'
import { resolveFrames } from './source-files'
import { data, isStopped, now, ownClock, postMessage, shared, sleep, sleepWhileParked, watchedClock } from './thread'

const TICK_MS = 20
const PARKED_TICK_MS = 1000
/** Waking this late is ordinary jitter. */
const JITTER_MS = 10
const MAX_CONTENTION_MS = 250
/** The kernel's table of sockets can be long. */
const DEBUGGER_CHECK_MS = 250

const { flags, times } = shared
const wasThrottled = watchThrottling()
/** How long a preempted thread may hold a lock, estimated from this one's recent waits for a CPU. */
let contentionMs = MAX_CONTENTION_MS
// A freeze can occur while this thread is still starting.
let last = { time: data.startTime, own: ZERO_THREAD_TIME, watched: watchedClock.read() }
let quotaCheckTime = 0
let debuggerCheckTime = 0
let tracker: HangTracker | undefined

/** The time that this thread has lost since `start`, of which it meant to sleep for `sleptMs`. */
function measureFreeze(start: number, sleptMs: number): Freeze | undefined {
  const previous = last
  last = { time: now(), own: ownClock.read(), watched: watchedClock.read() }
  const { cpuMs, runQueueMs } = getThreadTimeDelta(previous.own, last.own)
  // A fork of a large process stalls this thread too, but the watched one is running or runnable meanwhile.
  const watched = getThreadTimeDelta(previous.watched, last.watched)
  const watchedRanMs = Math.max(0, watched.cpuMs + Math.max(0, watched.runQueueMs - runQueueMs) - sleptMs)
  const ms = last.time - start - cpuMs - runQueueMs - watchedRanMs
  contentionMs = Math.min(MAX_CONTENTION_MS, Math.max(2 * runQueueMs, contentionMs * 0.98))
  const lostMs = ms - sleptMs - JITTER_MS
  // It may have begun at any moment of the sleep, so the sleep counts towards its duration.
  if (lostMs > 0) return { start, end: last.time, ms, isThrottled: wasThrottled(), isCertain: lostMs > contentionMs }
  if (last.time - quotaCheckTime > PARKED_TICK_MS && sleptMs === TICK_MS) {
    quotaCheckTime = last.time
    wasThrottled()
  }
  return undefined
}

function sleepOneTick(): Freeze | undefined {
  if (flags[Flag.Parked] === 0 || now() >= times[Time.BeatDue] + JITTER_MS) {
    sleep(TICK_MS)
    return measureFreeze(last.time, TICK_MS)
  }
  sleepWhileParked(PARKED_TICK_MS)
  const wakeTime = times[Time.WakeTime]
  return wakeTime > last.time ? measureFreeze(wakeTime, 0) : measureFreeze(last.time, PARKED_TICK_MS)
}

function checkDebugger({ start }: HangTracker['trace']): void {
  if (flags[Flag.InspectorPort] === 0 || (debuggerCheckTime > start && now() < debuggerCheckTime + DEBUGGER_CHECK_MS))
    return
  debuggerCheckTime = now()
  times[Time.NoDebugger] = mayHaveClient(flags[Flag.InspectorPort]) ? 0 : debuggerCheckTime
}

function trackStall(freeze: Freeze | undefined, onHang: HangListener): void {
  const samples = receiveAll<Sample>(data.peer)
  if (tracker?.isStale) tracker = undefined
  if (now() < times[Time.BeatDue] + JITTER_MS) return
  tracker ??= new HangTracker()
  tracker.trace.poll(samples, freeze)
  checkDebugger(tracker.trace)
  tracker.reportIfDue(onHang)
}

export function runTimekeeper(onHang: HangListener): void {
  for (let freeze = measureFreeze(last.time, 0); !isStopped(); freeze = sleepOneTick()) {
    if (freeze !== undefined) postMessage({ freeze })
    times[Time.TimedUntil] = now()
    trackStall(freeze, onHang)
    const requests = receiveAll<ResolveRequest>(data.port)
    if (requests.length > 0) postMessage({ frames: resolveFrames(requests) })
  }
}
