// Records each change of owner. It decides nothing, and takes its costly readings only after a long gap.

import { promiseHooks } from 'node:v8'
import { Stage } from '../../model/stage'
import { Source } from '../../model/stall-trace'
import { getThreadTimeDelta, type ThreadTime, ZERO_THREAD_TIME } from '../../model/thread-time'
import { getIdleMs, getLoopCount, now } from '../clock'
import { BACKGROUND, type Owner, SELF } from '../context/owner'
import { getCurrentOwner, ownerStorage } from '../context/ownership'
import { isUpgrade, OpenRequests } from '../context/requests'
import { reportFailure } from '../failure'
import { Flag, type SharedState, Time } from '../shared-state'
import { DelayTracker } from './delayed-requests'
import { OwnerPublisher } from './owner-publisher'
import type { RecordedSegment } from './segments'
import type { ThreadClock } from './thread-clock'
import { type RouteRange, type RouteTime, TraceBuffer } from './trace-buffer'

export interface Recording {
  threadTime: ThreadTime
  /** They sum to the loop's busy time. */
  routeTimes: RouteTime[]
  /** Present for a stall. */
  segments: RecordedSegment[] | undefined
  /** Empty unless a stack was requested outside a stall. */
  sampledRanges: RouteRange[]
}

/** With the heartbeat this late and owners still changing, a burst is in progress. */
const BURST_FROM_MS = 15
/** A shorter segment takes its owner's next stage, which saves an entry. */
const MAX_RESTAGED_MS = 0.5

/** V8 serves the sampler on entering this, while the async function that settled its promise is still on the stack. */
function onPromiseSettled(): void {}

export class Recorder {
  readonly buffer: TraceBuffer
  readonly requests: OpenRequests
  readonly delays: DelayTracker
  /** Present while it records. */
  clock: ThreadClock | undefined
  /** For ticks that have no owner in their context: the connection whose callback runs, or else the background. */
  tickOwner: Owner = BACKGROUND
  /** The maximum age of a reading of thread time at the start of a segment. */
  readingIntervalMs = 10
  /** Code other than ours has run since the heartbeat last cleared this. */
  wasBusy = false
  readonly #shared: SharedState
  readonly #publisher: OwnerPublisher
  #onWake: (time: number) => void = () => {}
  /** The owner of the last entry. Absent if the next continuation needs an entry whatever its owner. */
  #activeOwner: Owner | undefined
  #nextReadingTime = 0
  #drainedThreadTime = ZERO_THREAD_TIME
  #stopSettledHook: Function | undefined

  constructor(shared: SharedState) {
    this.#shared = shared
    this.requests = new OpenRequests(shared, ({ route }) => this.buffer.countEnd(route.countedAs))
    this.delays = new DelayTracker(this.requests)
    this.#publisher = new OwnerPublisher(shared, this.requests)
    const readThreadTime = () => this.clock?.read() ?? ZERO_THREAD_TIME
    this.buffer = new TraceBuffer({ getIdleMs, getLoopCount, readThreadTime })
  }

  /** @param onWake Called when the app's code runs after the loop was idle. */
  start(clock: ThreadClock, onWake: (time: number) => void): Disposable {
    this.clock = clock
    this.#onWake = onWake
    this.buffer.start(now())
    this.#drainedThreadTime = this.buffer.threadTime
    this.#activeOwner = undefined
    return {
      [Symbol.dispose]: () => {
        this.endBeat()
        this.buffer.reset()
        this.clock = undefined
        this.#onWake = () => {}
      }
    }
  }

  /** A promise, a tick or a scope of `owner` begins. */
  resume(owner: Owner): void {
    if (owner === this.#activeOwner) return
    const connection = this.tickOwner
    if (connection !== BACKGROUND && owner.isOpen)
      connection.resumed = (connection.resumed ?? owner) === owner ? owner : BACKGROUND
    this.#append(owner, Source.Continuation)
  }

  /** The loop calls back. */
  beginCallback(owner: Owner, source: Source): void {
    // The parser calls back several times for one read.
    if (source === Source.HttpParser && owner === this.#activeOwner && this.buffer.lastSource === source) return
    this.#append(owner, source)
    const isConnection = source >= Source.Connection
    this.tickOwner = isConnection && owner.id === 0 ? owner : BACKGROUND
    // What a connection's callback resumes has a context of its own, so it begins a new segment.
    if (isConnection && owner.id !== 0) this.#activeOwner = undefined
  }

  /** Registers a new request or job. */
  open(owner: Owner): void {
    this.requests.open(owner)
    this.delays.addArrival(owner)
  }

  /** Runs the rest of a new request's pipeline. The segment in which Node parsed its head becomes the request's too. */
  runRequest(owner: Owner, proceed: () => void): void {
    const { buffer } = this
    if (buffer.lastSource !== Source.HttpParser || buffer.lastOwner !== BACKGROUND) return this.runAs(owner, proceed)
    buffer.setLastOwner(owner)
    this.#activeOwner = owner
    this.#publisher.publish(owner, Source.HttpParser, this.#shared.times[Time.SegmentStart])
    // The context ends with the parser's callback.
    ownerStorage.enterWith(owner.context)
    proceed()
  }

  /** Stacks are cut at this function's frame: its callers belong to another owner. */
  runAs<Result>(owner: Owner, work: () => Result): Result {
    using _scope = this.enter(owner)
    return work()
  }

  enter(owner: Owner): Disposable {
    const outer = getCurrentOwner()
    const scope = ownerStorage.withScope(owner.context)
    this.#resumeSafely(owner)
    return {
      [Symbol.dispose]: () => {
        scope.dispose()
        this.#resumeSafely(outer)
      }
    }
  }

  beginHandler(owner: Owner): void {
    if (owner.stage === Stage.BeforeHandler) this.#setStage(owner, Stage.Handler, now())
  }

  endHandler(owner: Owner): void {
    const { response } = owner
    if (response === undefined) return
    const time = now()
    if (response.writableEnded) {
      this.requests.closeReplied(owner, time)
      if (owner === this.buffer.lastOwner) this.#shared.times[Time.OwnerEnd] = time
      this.#setStage(owner, Stage.Replied, time)
    } else if (!isUpgrade(response.req)) {
      // A WebSocket's handler continues in its listeners.
      this.#setStage(owner, Stage.AfterHandler, time)
    }
  }

  /** Finishes the current segment, and publishes its owner again. */
  split(): void {
    if (this.clock !== undefined) this.#append(this.buffer.lastOwner, Source.Continuation)
  }

  /** The loop time that a request or job has used so far. */
  getLoopTime(owner: Owner): number {
    this.split()
    this.buffer.fold()
    return owner.loopMs
  }

  /** Finishes the current segment with a reading of thread time. */
  beginBeat(): void {
    this.#nextReadingTime = 0
    this.split()
  }

  /** Empties the buffer. Its segments are returned only if the loop's last iteration took longer than `thresholdMs`. */
  drain({ start, oversleptMs }: { start: number; oversleptMs: number }, thresholdMs: number): Recording {
    const { buffer } = this
    const isStall = buffer.turnMs + oversleptMs > thresholdMs
    const wasSampled = !isStall && this.#shared.times[Time.LastRequest] >= start
    const threadTime = getThreadTimeDelta(this.#drainedThreadTime, buffer.threadTime)
    this.#drainedThreadTime = buffer.threadTime
    return {
      threadTime,
      segments: isStall ? buffer.getTurnSegments() : undefined,
      sampledRanges: wasSampled ? buffer.getRouteRanges(start) : [],
      routeTimes: buffer.reset()
    }
  }

  /** What follows is background work, but the loop counts as idle until another callback begins. */
  endBeat(): void {
    const { wasBusy } = this
    this.wasBusy = true
    this.#append(BACKGROUND, Source.Io)
    this.wasBusy = wasBusy
    this.#activeOwner = undefined
    this.#stopSettledHook?.()
    this.#stopSettledHook = undefined
  }

  #setStage(owner: Owner, stage: Stage, time: number): void {
    const { flags, times } = this.#shared
    owner.stage = stage
    if (owner !== this.buffer.lastOwner) return
    if (time - times[Time.SegmentStart] > MAX_RESTAGED_MS) return this.#append(owner, Source.Continuation)
    this.buffer.setLastStage(stage)
    flags[Flag.Stage] = stage
  }

  #resumeSafely(owner: Owner): void {
    try {
      if (this.clock !== undefined) this.resume(owner)
    } catch (error) {
      reportFailure(error)
    }
  }

  #append(owner: Owner, source: Source): void {
    const time = now()
    const previous = this.buffer.lastOwner
    if (previous.response?.writableEnded) this.requests.closeReplied(previous, time - this.buffer.getTrailingIdleMs())
    this.buffer.append(time, owner, source, this.#shared.flags[Flag.Step])
    this.#activeOwner = owner
    this.#publisher.publish(owner, source, time)
    if (time >= this.#nextReadingTime) this.#takeReadings(previous, time)
    if (!this.wasBusy && owner !== SELF) {
      this.wasBusy = true
      this.#onWake(time)
    }
  }

  #takeReadings(previous: Owner, time: number): void {
    const { buffer } = this
    const { times } = this.#shared
    this.#nextReadingTime = time + this.readingIntervalMs
    buffer.readThreadTime()
    const ms = buffer.previousMs
    if (ms > Math.min(times[Time.ThresholdMs], previous.isBackground ? Infinity : previous.route.thresholdMs))
      buffer.annotatePrevious({ delayed: this.delays.addStall(ms, previous.resumed ?? previous) })
    if (time - times[Time.BeatDue] > BURST_FROM_MS && !buffer.lastOwner.isBackground)
      this.#stopSettledHook ??= promiseHooks.onSettled(onPromiseSettled)
  }
}
