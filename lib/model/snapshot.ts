import type { Alert } from './alert'
import type { Finding, FORMAT_VERSION, GcTotals, PoolCounts, RouteShare, ThreadPoolCounts } from './finding'
import type { Pacing } from './protect'
import type { Percentiles, RouteSummary } from './summary'

export type { JobKind } from './finding'
export type { Percentiles } from './summary'

export interface ThreadPoolSnapshot extends ThreadPoolCounts {
  /** How long a job waits for a free thread. */
  wait: Percentiles
}

export interface PoolSnapshot extends PoolCounts {
  wait: Percentiles
  hold: Percentiles
  /** The most connections in use at once in the last ten minutes. */
  peakUsed: number
  /** Present when the pool is too small, or far larger than needed. */
  advice?: string
}

export interface RouteLoopTime extends RouteShare, RouteSummary {}

export type RecentFinding = Omit<Finding, 'stack' | 'hotspots'>

/** Plain JSON. Figures over time cover the last minute; counts are those of now. */
export interface Snapshot {
  version: typeof FORMAT_VERSION
  time: number
  pid: number
  /** The time that the figures cover: a minute, or less after start-up. */
  windowMs: number
  lag: Percentiles
  /** The share of time that the loop was busy, from 0 to 1. */
  utilization: number
  /** The share of time spent in blocks, from 0 to 1. */
  blockedShare: number
  gc: GcTotals
  /** The costliest routes, largest first. `share` is of the loop's busy time. */
  routes: RouteLoopTime[]
  requestsInFlight: number
  connections: { open: number; upgraded: number; streaming: number }
  memory: { rssBytes: number; heapUsedBytes: number }
  threadPool: ThreadPoolSnapshot
  pools: PoolSnapshot[]
  /** Those that are firing now. */
  alerts: Alert[]
  /** What `protect` is pacing now. */
  pacing: Pacing[]
  /** The latest few, newest first. */
  findings: RecentFinding[]
}
