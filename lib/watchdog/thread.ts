// What both watchdog threads start with.

import { workerData } from 'node:worker_threads'
import { getClockOrigin, now as getOwnTime } from '../instrumentation/clock'
import { getThreadDirectory, ThreadClock } from '../instrumentation/loop/thread-clock'
import { Flag, openSharedState } from '../instrumentation/shared-state'
import { entry } from '../model/paths'
import type { ThreadData, WatchdogMessage } from './protocol'

export const data = workerData as ThreadData
export const shared = openSharedState(data.memory)
export const watchedClock = new ThreadClock(data.threadDirectory, false)
export const ownClock = new ThreadClock(getThreadDirectory(), true)
entry.directory = data.entryDirectory

const offsetMs = getClockOrigin() - data.clockOrigin

/** The watched thread's clock. */
export const now = (): number => getOwnTime() + offsetMs

export const postMessage = (message: WatchdogMessage): void => data.port.postMessage(message)

/** The watched thread counts its stops, so that the threads of an earlier start end even when new ones have begun. */
export const isStopped = (): boolean => Atomics.load(shared.flags, Flag.StopCount) !== data.stopCount

export const sleep = (ms: number): void => void Atomics.wait(shared.flags, Flag.StopCount, data.stopCount, ms)

export const sleepWhileParked = (timeoutMs: number): void => void Atomics.wait(shared.flags, Flag.Parked, 1, timeoutMs)
