import type { FORMAT_VERSION, Library, Origin, WorkName } from './finding'

export interface PacingCounts {
  /** Requests or jobs that were queued. */
  held: number
  /** Requests that `protect` answered with a 503. */
  rejected: number
  /** Requests whose client disconnected while they waited. They never ran. */
  abandoned: number
  /** The summed waits of those that have started. */
  waitedMs: number
}

/** A period in which the queue of a route, an operation or a kind of job is backlogged. */
export interface Pacing extends WorkName, PacingCounts {
  version: typeof FORMAT_VERSION
  state: 'started' | 'ended'
  /** When these counts were taken, in milliseconds since the epoch. */
  time: number
  /** When it started. */
  since: number
  /** Nothing was held or rejected: the counts say what would have been. */
  dryRun?: true
  /** The share of the loop that it took from `since` until it was first logged, from 0 to 1. Absent until measured. */
  share?: number
  origin?: Origin
  library?: Library
  /** In the queue now. */
  waiting: number
  longestWaitMs: number
}

/** What has been counted for one route, operation or kind of job since the last time. */
export type NewCounts = WorkName & PacingCounts & Pick<Pacing, 'dryRun'>
