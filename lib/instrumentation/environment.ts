// The state of the process: its clocks, its memory and its inspector.

import os from 'node:os'
import { getHeapStatistics } from 'node:v8'
import { clearTimeout, getEpochTime, now, setTimeout } from './clock'

/** The clock is adjusted by less than this all the time. */
const MIN_SLEEP_MS = 1000

const countTimers = () => process.getActiveResourcesInfo().filter((type) => type === 'Timeout').length

/** Fake timers that were there before we loaded leave us no real ones, and a heartbeat that never comes is a hang. */
export function checkClocks(): void {
  const before = countTimers()
  const timer = setTimeout(() => {}, 1)
  const isReal = countTimers() > before
  clearTimeout(timer)
  if (!isReal) throw new Error('Timers were fake when fastify-loopwatch was imported. Import it first.')
}

/** 0 unless an inspector is listening. */
export function getInspectorPort(): number {
  const url = process.features.inspector ? process.getBuiltinModule('node:inspector').url() : undefined
  return url === undefined ? 0 : Number(new URL(url).port)
}

/** NaN where the system does not say, as without /proc. */
function getBootOffsetMs(): number {
  try {
    return os.uptime() * 1000 - now()
  } catch {
    return NaN
  }
}

/** The process's memory. Without /proc, the peak resident size stands in for the present one. */
export function readMemory(): { rssBytes: number; heapUsedBytes: number } {
  const heapUsedBytes = getHeapStatistics().used_heap_size
  try {
    return { rssBytes: process.memoryUsage.rss(), heapUsedBytes }
  } catch {
    return { rssBytes: process.resourceUsage().maxRSS * 1024, heapUsedBytes }
  }
}

export function readHeap(): { usedBytes: number; totalBytes: number; limitBytes: number } {
  const heap = getHeapStatistics()
  return { usedBytes: heap.used_heap_size, totalBytes: heap.total_heap_size, limitBytes: heap.heap_size_limit }
}

/** Linux's monotonic clock stands still while the machine sleeps. Returns a function that measures that since its last call. */
export function watchSleep(): () => number {
  let [wallMs, uptimeMs] = [getEpochTime() - now(), getBootOffsetMs()]
  return () => {
    const wallJumpMs = getEpochTime() - now() - wallMs
    wallMs += wallJumpMs
    if (wallJumpMs < MIN_SLEEP_MS) return 0
    // Setting the wall clock does not advance the uptime.
    const sleptMs = getBootOffsetMs() - uptimeMs || 0
    uptimeMs += sleptMs
    return Math.min(sleptMs, wallJumpMs)
  }
}
