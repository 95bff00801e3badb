import type { Cause } from './causes'

export type { BlockCause, Cause, PauseCause } from './causes'

/** Stored in every logged record. Raise it only with a migration in the report command. */
export const FORMAT_VERSION = 1

export const KINDS = [
  'block',
  'sync-io',
  'hang',
  'saturation',
  'pause',
  'threadpool-starvation',
  'pool-starvation',
  'pool-leak',
  'socket-churn'
] as const

export type Kind = (typeof KINDS)[number]
export type Phase = 'parsing' | 'validation' | 'hook' | 'handler' | 'serialization' | 'after-reply'

export interface Frame {
  function: string
  file: string
  line: number
  column?: number
}

export interface Origin extends Frame {
  /** The time went to a native call that had returned before its stack was taken. It was made at or below this frame. */
  approximate?: true
}

/** The dependency that took most of the time. */
export interface Library {
  package: string
  /** The call by which it was entered. */
  function?: string
  hotFunction?: string
}

export interface RouteName {
  method: string
  /** The pattern, never the URL. Absent when no route matched. */
  route?: string
}

/** A route, one operation of a route, or a job, which has only `operation`. */
export interface WorkName extends Partial<RouteName> {
  operation?: string
}

export interface AttributedRequest extends RouteName {
  id: string
  phase: Phase
  traceId?: string
  spanId?: string
  /** The work may only have inherited this request's context. */
  uncertain?: true
}

export interface RouteShare extends WorkName {
  /** From 0 to 1. What the shares leave over belongs to background work. */
  share: number
}

/** A stack, innermost frame first, and the time spent in it. */
export interface Hotspot {
  ms: number
  stack: Frame[]
}

export interface PoolCounts {
  name: string
  /** Absent when the pool has no limit. */
  limit?: number
  used: number
  idle: number
  waiting: number
}

export type JobKind = 'fs' | 'crypto' | 'zlib' | 'dns' | 'addon'

export interface ThreadPoolCounts {
  size: number
  /** Jobs queued or running now. */
  jobs: Record<JobKind, number>
}

export interface Finding {
  version: typeof FORMAT_VERSION
  kind: Kind
  cause?: Cause
  /** When it began, in milliseconds since the epoch. */
  time: number
  durationMs: number
  /** The culprit. Absent for background work and where nobody is to blame. */
  request?: AttributedRequest
  /** The name from the `operation` option, or that of a job. A job has no `request`. */
  operation?: string
  /** The innermost frame of the app's own code that took most of the time. */
  origin?: Origin
  library?: Library
  /** The Node API that the time went to, such as `fs.readFileSync`. Never its arguments. */
  call?: string
  /** The dominant stack, innermost frame first. */
  stack?: Frame[]
  hotspots?: Hotspot[]
  /** Other requests that waited: those in flight, and those that arrived meanwhile. */
  delayedRequests: number
  /** Processor time that the thread used during a block. */
  cpuMs?: number
  /** The heap just after a long collection. */
  heap?: { usedBytes: number; totalBytes: number; limitBytes: number }
  routes?: RouteShare[]
  pool?: PoolCounts
  /** On a `pool-starvation`: `request` waits for the pool while it holds one of its connections. */
  deadlock?: boolean
  /** On a `pool-leak`: the later note that the connection came back, after `durationMs` in all. */
  returned?: boolean
  /** On a `threadpool-starvation`. */
  threadPool?: ThreadPoolCounts
  /** On a `socket-churn`: how many connections the route opened to one origin in `durationMs`. */
  opened?: number
  /** Equal for repeats of one problem, across processes and deploys. */
  fingerprint: string
  advice: string
}

/** The route, operation or job whose figures a finding counts towards. Empty where none is known to be at fault. */
export function getAttributedWork({ request, operation }: Pick<Repeats, 'request' | 'operation'>): WorkName {
  if (request?.uncertain) return {}
  return {
    ...(request && { method: request.method }),
    ...(request?.route !== undefined && { route: request.route }),
    ...(operation !== undefined && { operation })
  }
}

/** Findings of one fingerprint that the log limit held back. */
export interface Repeats
  extends Pick<
    Finding,
    'version' | 'kind' | 'cause' | 'operation' | 'origin' | 'library' | 'call' | 'returned' | 'fingerprint' | 'advice'
  > {
  request?: RouteName & Pick<AttributedRequest, 'uncertain'>
  /** Each route's part of `totalMs`, where the findings have `routes`. */
  routes?: RouteShare[]
  /** When the first of them began. */
  time: number
  /** When the last of them began. */
  lastTime: number
  count: number
  totalMs: number
  maxMs: number
  /** Summed over all of them. */
  delayedRequests: number
}

/** The keys that carry our records in a log line. */
export const LOG_KEYS = {
  finding: 'loopwatch',
  repeats: 'loopwatchRepeats',
  alert: 'loopwatchAlert',
  pacing: 'loopwatchPacing',
  summary: 'loopwatchSummary',
  started: 'loopwatchStarted',
  dropped: 'loopwatchDropped'
} as const
