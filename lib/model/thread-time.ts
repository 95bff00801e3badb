/** Running totals for one thread, or the difference of two. Without scheduler statistics only `cpuMs` is non-zero. */
export interface ThreadTime {
  cpuMs: number
  /** Time in which the thread was runnable, but not running. */
  runQueueMs: number
  /** How often it was scheduled. */
  slices: number
  /** The CPU time of the process's other threads, such as V8's collectors. */
  otherThreadsMs: number
}

export const ZERO_THREAD_TIME: ThreadTime = { cpuMs: 0, runQueueMs: 0, slices: 0, otherThreadsMs: 0 }

export const addThreadTime = (total: ThreadTime, addend: ThreadTime, factor = 1): ThreadTime => ({
  cpuMs: total.cpuMs + addend.cpuMs * factor,
  runQueueMs: total.runQueueMs + addend.runQueueMs * factor,
  slices: total.slices + addend.slices * factor,
  otherThreadsMs: total.otherThreadsMs + addend.otherThreadsMs * factor
})

export const getThreadTimeDelta = (from: ThreadTime, to: ThreadTime): ThreadTime => addThreadTime(to, from, -1)
