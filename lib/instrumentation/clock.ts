import { performance } from 'node:perf_hooks'
import timers from 'node:timers'

// Taken at load, so that a test's fake timers neither blind us nor invent a stall.
export const { setTimeout, clearTimeout, setImmediate } = timers
export const { nextTick } = process
export const getEpochTime = Date.now

/** Monotonic milliseconds. All times are on this clock until they go into a finding. */
export const now: () => number = Object.getPrototypeOf(performance).now.bind(performance)

const { nodeTiming } = performance

/** How long the loop has waited for events in all. */
export const getIdleMs = (): number => nodeTiming.idleTime

/** How often the loop has come round. */
export const getLoopCount = (): number => nodeTiming.uvMetricsInfo.loopCount

/** How many I/O events the loop has processed. */
export const getEventCount = (): number => nodeTiming.uvMetricsInfo.events

export const toEpochTime = (time: number): number => Math.round(getEpochTime() - (now() - time))

/** Where this thread's `now` starts on the process's clock, so that another thread can keep the same time. */
export const getClockOrigin = (): number => -nodeTiming.nodeStart
