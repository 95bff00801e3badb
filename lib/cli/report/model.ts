// The report as plain data: what the text, the JSON and the page all show. Nothing here may need Node.
import type { Alert } from '../../model/alert'
import type { Finding, Frame, GcTotals, Kind, Phase, RouteName, WorkName } from '../../model/finding'
import { round } from '../../model/math'
import type { Pacing } from '../../model/protect'
import type { CodeHotspot } from '../../model/summary'

/** Durations are comparable only within a group: a connection's hold time is not stalled time. */
export const GROUPS = [
  { name: 'stall', title: 'Event-loop stalls', ranking: 'by stalled time' },
  { name: 'wait', title: 'Waits outside the loop', ranking: 'by total time' },
  { name: 'waste', title: 'Leaks and churn', ranking: 'by count' }
] as const

export type Group = (typeof GROUPS)[number]['name']

export const GROUP_BY_KIND: Record<Kind, Group> = {
  block: 'stall',
  hang: 'stall',
  'sync-io': 'stall',
  saturation: 'stall',
  pause: 'wait',
  'threadpool-starvation': 'wait',
  'pool-starvation': 'wait',
  'pool-leak': 'waste',
  'socket-churn': 'waste'
}

/** The process that wrote a line. */
export interface Writer {
  hostname?: string
  pid?: number
}

export interface Example extends Writer {
  time: number
  durationMs: number
  requestId?: string
  traceId?: string
  spanId?: string
}

export interface FlameNode extends Frame {
  owner: 'app' | 'dependency' | 'runtime' | 'unknown'
  /** Node or a framework called it, so no caller in the app is missing above it. */
  isEntry: boolean
  ms: number
  children: FlameNode[]
}

export interface Problem
  extends Pick<
    Finding,
    | 'fingerprint'
    | 'kind'
    | 'cause'
    | 'call'
    | 'operation'
    | 'origin'
    | 'library'
    | 'advice'
    | 'stack'
    | 'routes'
    | 'pool'
    | 'deadlock'
  > {
  rank: number
  group: Group
  subject: string
  request?: RouteName & { phase?: Phase }
  count: number
  totalMs: number
  /** `totalMs` for a stall, and 0 for the other groups. */
  stalledMs: number
  /** Not known for calls whose longest count with the stalls that they caused. */
  worstMs?: number
  delayedRequests: number
  estimated?: boolean
  /** The part of `totalMs` for which the log lists routes, and which `routes` are shares of. */
  routesMs?: number
  /** When the first began. */
  firstTime: number
  /** When the last ended. */
  lastTime: number
  notes: string[]
  /** The longest few. */
  examples: Example[]
  /** Milliseconds for each bucket of the report's timeline. */
  timeline: number[]
  /** The exact periods in which it occurred: at most one for each bucket. Empty for a stall. */
  intervals: Interval[]
  flame?: FlameNode
}

export type UnrankedProblem = Omit<Problem, 'rank'>

export interface AlertEpisode extends Writer, Pick<Alert, 'name' | 'since' | 'value' | 'threshold' | 'culprits'> {
  /** Absent if the log ends while it fires. */
  resolvedTime?: number
  /** Of an unresolved alert: the time of its process's last line. */
  lastSeenTime?: number
}

export interface Period {
  from: number
  to: number
}

export interface Interval extends Period {
  ms: number
}

/** At this utilization, an M/D/1 queue's mean wait exceeds its service time, and grows steeply from there. */
export const BUSY_UTILIZATION = 0.7

export interface LoopRoute extends WorkName {
  subject: string
  count: number
  loopMs: number
  /** Of all loop time, from 0 to 1. */
  share: number
  /** Absent for background work, the remainder, and a route with a `count` of 0. */
  msPerRequest?: number
  /** Of `msPerRequest`, from its variation between summaries. Absent with fewer than three. */
  standardErrorMs?: number
  /** Some summaries may count the route in their remainder, so `count` and `loopMs` are lower bounds. */
  partial?: true
  hotspots: CodeHotspot[]
}

/** The summaries that overlap one bucket of the timeline. */
export interface LoopPoint extends Period {
  utilization: number
  peakUtilization: number
  /** The highest p99 of any summary. */
  lagP99Ms: number
}

/** The totals of a log's summaries. An idle process logs none, so means are over the time with work. */
export interface LoopUsage {
  period: Period
  summaries: number
  /** Summed over all processes. */
  durationMs: number
  loopMs: number
  requests: number
  utilization: number
  /** The summary with the highest utilization. */
  peak: Period & Writer & { utilization: number }
  /** The duration of the summaries at or above `BUSY_UTILIZATION`. */
  busyMs: number
  /** The highest of any summary: percentiles cannot be merged. */
  lag: { p99Ms: number; maxMs: number }
  gc: GcTotals
  /** By `loopMs`, descending. */
  routes: LoopRoute[]
  series: LoopPoint[]
}

/** The problem, or the busy loop, that delayed requests most. */
export interface FixFirst extends Pick<Problem, 'subject' | 'origin' | 'library' | 'advice'> {
  kind: Kind | 'busy-loop'
  /** Absent for a busy loop. */
  rank?: number
}

export interface Buckets {
  start: number
  bucketMs: number
  length: number
}

export interface Filter {
  since?: number
  until?: number
  route?: string
}

/** In the order in which they are shown. */
export const STATUSES = ['new', 'worse', 'better', 'fixed', 'same'] as const

export type Status = (typeof STATUSES)[number]

/** A problem's figures in one of two logs. */
export interface ProblemRate {
  count: number
  totalMs: number
  countPerHour: number
  msPerHour: number
  /** Present if the problem was compared per request instead of per unit of time. */
  requests?: number
}

export interface PacingEpisode
  extends Writer,
    Pick<Pacing, 'method' | 'route' | 'operation' | 'since' | 'dryRun' | 'share' | 'origin' | 'library'> {
  /** Absent while it lasts. */
  end?: Pick<Pacing, 'time' | 'held' | 'rejected' | 'abandoned' | 'longestWaitMs'>
}

export interface Change
  extends Pick<
    Problem,
    | 'group'
    | 'subject'
    | 'fingerprint'
    | 'kind'
    | 'cause'
    | 'call'
    | 'request'
    | 'operation'
    | 'origin'
    | 'library'
    | 'advice'
  > {
  /** Its row in the report, unless it is fixed. */
  rank?: number
  before?: ProblemRate
  after?: ProblemRate
  /** Of a fixed problem: how often it would have occurred at its earlier rate. */
  due?: number
  /** The logs have too little data to confirm that it is fixed, or that a visible difference is real. */
  uncertain?: boolean
}

export type Verdict = Extract<Status, 'worse' | 'better' | 'same'>

/** A route's loop time per request in the two logs. */
export interface RouteChange extends WorkName, Pick<LoopRoute, 'subject' | 'hotspots'> {
  /** `unmatched` if only one log has a figure for the route. */
  status: Verdict | 'inconclusive' | 'unmatched'
  before?: RouteCost
  after?: RouteCost
}

export type RouteCost = Required<Pick<LoopRoute, 'count' | 'loopMs' | 'msPerRequest'>>

export interface Comparison
  extends Record<Status, Change[]>,
    Record<'before' | 'after', { period?: Period; stalledMs: number }> {
  /** Absent unless both logs have summaries. */
  routes?: RouteChange[]
}

export interface Report {
  version: 1
  /** Absent when there is nothing to report. */
  period?: Period
  filter: Filter
  findings: number
  /** Summaries were read, but no finding, and some records were skipped. */
  findingsUnreadable?: true
  processes: number
  /** How many times the plugin logged that it had started watching. */
  starts: number
  stalledMs: number
  worstStallMs: number
  delayedRequests: number
  fixFirst?: FixFirst
  problems: Problem[]
  /** Absent if the log has no summary. */
  loop?: LoopUsage
  alerts: AlertEpisode[]
  pacing: PacingEpisode[]
  /** What was skipped, or why nothing was found. */
  warnings: string[]
  timeline: Buckets & { stalledMs: number[] }
  comparison?: Comparison
}

/** A period in a lane under the timeline. */
export interface Mark extends Period {
  label: string
  /** The problem that it opens. */
  rank?: number
}

export interface Lane {
  name: string
  /** The problems in the lane. Absent for alerts. */
  subject?: string
  color: Group | 'alert'
  marks: Mark[]
}

/** A report cut to the size of a page, with what the rows that were left out add up to. */
export interface PageData extends Report {
  omitted: Record<Group, { rows: number; totalMs: number }>
  omittedAlerts: number
  omittedPacing: number
  omittedRoutes: number
  lanes: Lane[]
}

/** Removes floating-point error from a sum. */
export const roundMs = (ms: number) => round(ms, 2)
