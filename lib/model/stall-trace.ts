// Everything that was recorded during one stall, as plain JSON. Times are on the monotonic clock, in milliseconds.

import type { Finding, Frame, WorkName } from './finding'
import type { TimeRange } from './math'
import type { Stage } from './stage'
import type { ThreadTime } from './thread-time'

/** What began a segment. From `Timer` on, the loop itself made the call. */
export const Source = {
  /** A promise, a tick, a nested scope or a change of stage. */
  Continuation: 0,
  /** The sum of many short segments of one route, in a stall that had too many to list. */
  Merged: 1,
  Timer: 2,
  Immediate: 3,
  Io: 4,
  HttpParser: 5,
  /** A socket that several requests may use in turn. */
  Connection: 6,
  /** A message from another thread. */
  Message: 7
} as const
export type Source = (typeof Source)[keyof typeof Source]

export const isLoopCallback = (source: Source): boolean => source >= Source.Timer

/** Time inside wrapped calls. Only the test guard measures any but `ioMs`. */
export interface CallTimes {
  ioMs: number
  /** In `Atomics.wait`. */
  waitMs: number
  /** The CPU time of those two. */
  callCpuMs: number
  /** In `require`. */
  loadMs: number
  loadCpuMs: number
}

export const createCallTimes = (): CallTimes => ({ ioMs: 0, waitMs: 0, callCpuMs: 0, loadMs: 0, loadCpuMs: 0 })

export function addCallTimes(total: CallTimes, addend: CallTimes | undefined): CallTimes {
  for (const key in addend) total[key as keyof CallTimes] += addend[key as keyof CallTimes]
  return total
}

/** A range in which one owner had the loop. */
export interface Segment extends TimeRange {
  ownerIndex: number
  /** The range without idle time and, after merging, without the time of other owners. */
  ms: number
  source: Source
  stage: Stage
  /** The sequence number of its first callback. */
  step: number
  threadTime: ThreadTime
  callTimes?: CallTimes
  /** The other requests that waited for it. Counted only for a segment that passed the threshold alone. */
  delayedCount?: number
}

export interface Limits {
  thresholdMs: number
  hangMs: number
}

/** Where a route was declared, and the names of its functions by stage. */
export interface RouteDeclaration {
  frame: Frame
  functionNames: Partial<Record<Stage, string>>
}

export interface TraceRoute extends Limits {
  name: WorkName
  declaration?: RouteDeclaration
}

export interface TraceOwner {
  /** `connection` stands for the callbacks of one exchange on a socket whose user is unknown. `self` is the plugin. */
  kind: 'request' | 'job' | 'background' | 'connection' | 'self'
  /** As in samples. 0 unless it is a request or a job. */
  id: number
  routeIndex: number
  request?: { id: string; traceId?: string; spanId?: string }
  /** When it replied, or when the job ended. */
  endTime?: number
  /** Another request or job has been open since it began. */
  hasOthers?: boolean
  /** For a connection: the one request or job that the exchange resumed. */
  resumedIndex?: number
}

/** A stack, innermost frame first, and the time that it represents. */
export interface WeightedStack {
  ms: number
  stack: Frame[]
  /** The API that it is inside, where the frames do not show that. */
  call?: string
  /** The time went to a native call that had returned, and so may the function that made it. */
  isApproximate?: boolean
  /** The outer frames are missing. */
  isTruncated?: boolean
}

/** A stack that was requested at `requestTime` and delivered at `end`. It is empty where none could be taken. */
export interface Sample extends TimeRange, WeightedStack {
  requestTime: number
  /** 0 unless one request or job had the loop throughout the capture. */
  ownerId: number
  /** The sequence number of the running callback. */
  step: number
  /** The thread was in a native call, and served the interrupt only after it. */
  isLate?: boolean
  /** No callback that the hooks know of was running. */
  isOutsideCallbacks?: boolean
}

/** A range in which the timekeeper thread did not run either, for `ms` of it. */
export interface Freeze extends TimeRange {
  ms: number
  isThrottled: boolean
  /** Longer than contention explains: on a busy machine a thread also waits for locks whose holder is preempted. */
  isCertain: boolean
}

/** The calls at one call site, whose wrapper took their stack. */
export interface TraceCall extends WeightedStack {
  ownerIndex: number
  start: number
}

export interface StallTrace extends TimeRange {
  id: number
  /** Converts a time to milliseconds since the epoch. */
  epochOffsetMs: number
  /** For work that belongs to no route. */
  limits: Limits
  routes: TraceRoute[]
  /** The first is the background. */
  owners: TraceOwner[]
  /** In order of `start`. */
  segments: Segment[]
  /** How much longer the loop slept than its timer allowed. This is in no segment. */
  oversleptMs: number
  /** The requests that waited for the time outside its long segments. */
  delayedCount: number
  /** Requests that were in flight before it, and replied during it. They waited for one another. */
  answeredCount: number
  samples: Sample[]
  calls: TraceCall[]
  freezes: Freeze[]
  collections: TimeRange[]
  /** When V8's threads marked the heap concurrently. */
  markings: TimeRange[]
  /** When a child process was started. */
  forkTimes: number[]
  heap?: Finding['heap']
  hasSchedulerStats: boolean
  /** Without the timekeeper, a stopped process is indistinguishable from one that waits for a lock. */
  hasTimekeeper: boolean
  /** A wait of unknown cause may then be a breakpoint. */
  isDebuggerAttached: boolean
  /** The thread is blocked in a write to stdout or stderr. Known only while the stall lasts. */
  isWritingToStdio?: boolean
}
