// One entry for each change of owner and each callback of the loop. The heartbeat folds and resets the entries, so only
// the first few kilobytes are ever in use.

import type { TimeRange } from '../../model/math'
import type { Stage } from '../../model/stage'
import { type CallTimes, createCallTimes, isLoopCallback, Source, type WeightedStack } from '../../model/stall-trace'
import { addThreadTime, getThreadTimeDelta, type ThreadTime, ZERO_THREAD_TIME } from '../../model/thread-time'
import { BACKGROUND, BACKGROUND_ROUTE, type Owner, type Route } from '../context/owner'
import { compactSegments, type RecordedSegment } from './segments'

export interface LoopClock {
  /** How long the loop has waited for events in total. */
  getIdleMs(): number
  getLoopCount(): number
  readThreadTime(): ThreadTime
}

export interface RouteTime {
  route: Route
  ms: number
  /** Requests or jobs that ended. */
  count: number
}

export interface RouteRange extends TimeRange {
  ms: number
  route: Route
}

type Annotation = Pick<RecordedSegment, 'callTimes' | 'nativeCalls' | 'delayed'>

export const CAPACITY = 8192
/** The loop waits only before one of its callbacks. Other entries check for that too, if this much time has passed. */
const IDLE_CHECK_MS = 0.05
/** Reading the loop's count allocates, so under load it is read only this often. */
const TURN_CHECK_MS = 0.5

export class TraceBuffer {
  /** The start of an iteration of the loop is recorded only within this much busy time of the last reset. */
  onTimeMs = Infinity
  /** Present while a profile runs. Gets each finished entry before it is removed. */
  onEntry: ((time: number, owner: Owner, route: Route) => void) | undefined
  readonly #clock: LoopClock
  readonly #startTimes = new Float64Array(CAPACITY)
  readonly #idleTimes = new Float64Array(CAPACITY)
  readonly #steps = new Int32Array(CAPACITY)
  readonly #sources = new Uint8Array(CAPACITY)
  readonly #stages = new Uint8Array(CAPACITY)
  readonly #owners = Array<Owner>(CAPACITY).fill(BACKGROUND)
  /** The fold writes these two. */
  readonly #durations = new Float64Array(CAPACITY)
  readonly #routes = Array<Route>(CAPACITY).fill(BACKGROUND_ROUTE)
  readonly #annotations = new Map<number, Annotation>()
  /** Each was taken at the start of the entry at `index`. */
  #readings: { index: number; time: ThreadTime }[] = [{ index: 0, time: ZERO_THREAD_TIME }]
  #lastIndex = 0
  #foldedCount = 0
  /** Idle time that was read too late to be subtracted from its own entry. */
  #idleDebtMs = 0
  #recentRoutes: Route[] = []
  /** The loop's current iteration: its first entry, and its segments from before an overflow. */
  #turnIndex = 0
  #spilled: RecordedSegment[] = []
  #loopCount = 0
  #turnCheckTime = 0
  /** The busy time of the loop at the last reset. */
  #resetBusyMs = 0

  constructor(clock: LoopClock) {
    this.#clock = clock
  }

  get lastOwner(): Owner {
    return this.#owners[this.#lastIndex] as Owner
  }

  get lastSource(): Source {
    return this.#sources[this.#lastIndex] as Source
  }

  get threadTime(): ThreadTime {
    return this.#readings.at(-1)?.time as ThreadTime
  }

  /** The busy time of the entry before the last. */
  get previousMs(): number {
    return this.#lastIndex === 0 ? 0 : this.#getBusyMs(this.#lastIndex) - this.#getBusyMs(this.#lastIndex - 1)
  }

  /** The busy time of the loop's current iteration, up to the last entry. */
  get turnMs(): number {
    const ms = this.#getBusyMs(this.#lastIndex) - this.#getBusyMs(this.#turnIndex)
    return this.#spilled.reduce((sum, segment) => sum + segment.ms, ms)
  }

  /** How long the loop has waited since the last entry began. */
  getTrailingIdleMs(): number {
    return this.#clock.getIdleMs() - (this.#idleTimes[this.#lastIndex] as number)
  }

  /** Discards what was recorded before `time`. */
  start(time: number): void {
    this.append(time, BACKGROUND, Source.Io, 0)
    this.readThreadTime()
    this.reset()
  }

  append(time: number, owner: Owner, source: Source, step: number): void {
    if (this.#lastIndex === CAPACITY - 1) this.#spill()
    const index = this.#lastIndex + 1
    const previousIdleMs = this.#idleTimes[index - 1] as number
    const isCallback = isLoopCallback(source)
    const mayHaveWaited = isCallback || time - (this.#startTimes[index - 1] as number) > IDLE_CHECK_MS
    const idleMs = mayHaveWaited ? this.#clock.getIdleMs() : previousIdleMs
    this.#startTimes[index] = time
    this.#idleTimes[index] = idleMs
    this.#steps[index] = step
    this.#sources[index] = source
    this.#stages[index] = owner.stage
    this.#owners[index] = owner
    this.#lastIndex = index
    if (idleMs > previousIdleMs || (isCallback && time - this.#turnCheckTime > TURN_CHECK_MS)) this.#checkTurn(time)
  }

  setLastOwner(owner: Owner): void {
    this.#owners[this.#lastIndex] = owner
  }

  setLastStage(stage: Stage): void {
    this.#stages[this.#lastIndex] = stage
  }

  /** Records the thread's time as of the last entry. It costs microseconds. */
  readThreadTime(): void {
    this.#readings.push({ index: this.#lastIndex, time: this.#clock.readThreadTime() })
  }

  /** The totals of the current entry, for a wrapper to add to. */
  getCallTimes(): CallTimes {
    return (this.#annotate(this.#lastIndex).callTimes ??= createCallTimes())
  }

  getNativeCalls(): WeightedStack[] {
    return (this.#annotate(this.#lastIndex).nativeCalls ??= [])
  }

  annotatePrevious(annotation: Annotation): void {
    Object.assign(this.#annotate(this.#lastIndex - 1), annotation)
  }

  countEnd(route: Route): void {
    this.#markRecent(route)
    route.recentCount++
  }

  /** Adds the time of each finished entry to its owner and its route. */
  fold(): void {
    for (let index = this.#foldedCount; index < this.#lastIndex; index++) {
      const busyMs = this.#getBusyMs(index + 1) - this.#getBusyMs(index) - this.#idleDebtMs
      const ms = Math.max(0, busyMs)
      const recorded = this.#owners[index] as Owner
      const owner = recorded.resumed ?? recorded
      const route = owner.getRouteAt(this.#startTimes[index] as number)
      this.#idleDebtMs = ms - busyMs
      this.#durations[index] = ms
      this.#routes[index] = route
      this.#markRecent(route)
      route.recentMs += ms
      owner.loopMs += ms
    }
    this.#foldedCount = this.#lastIndex
  }

  /** The finished segments of the loop's current iteration. */
  getTurnSegments(): RecordedSegment[] {
    this.fold()
    if (this.#readings.at(-1)?.index !== this.#lastIndex) this.readThreadTime()
    const segments = [...this.#spilled]
    this.#readings.reduce((from, to) => {
      // The thread's time between two readings is distributed in proportion to segment duration.
      const delta = getThreadTimeDelta(from.time, to.time)
      const totalMs = this.#durations.subarray(from.index, to.index).reduce((sum, ms) => sum + ms, 0) || 1
      for (let index = Math.max(from.index, this.#turnIndex); index < to.index; index++) {
        const { start, end, ms, route } = this.#getRange(index)
        segments.push({
          start,
          end,
          ms,
          route,
          owner: this.#owners[index] as Owner,
          source: this.#sources[index] as Source,
          stage: this.#stages[index] as Stage,
          step: this.#steps[index] as number,
          threadTime: addThreadTime(ZERO_THREAD_TIME, delta, ms / totalMs),
          ...this.#annotations.get(index)
        })
      }
      return to
    })
    return compactSegments(segments)
  }

  /** Which route had the loop when, for the finished entries that end after `time`. */
  getRouteRanges(time: number): RouteRange[] {
    this.fold()
    const ranges: RouteRange[] = []
    for (let index = this.#lastIndex; index > 0 && (this.#startTimes[index] as number) > time; index--)
      ranges.push(this.#getRange(index - 1))
    return ranges.reverse()
  }

  /** Passes the finished entries to `onEntry`. */
  publishEntries(): void {
    if (this.onEntry === undefined) return
    this.fold()
    for (let index = 0; index < this.#lastIndex; index++)
      this.onEntry(this.#startTimes[index] as number, this.#owners[index] as Owner, this.#routes[index] as Route)
  }

  /** Removes all finished entries. Returns each route's loop time since the last call. */
  reset(): RouteTime[] {
    this.#removeFinished()
    this.#spilled = []
    this.#resetBusyMs = this.#getBusyMs(0)
    return this.#recentRoutes.splice(0).map((route) => {
      const time = { route, ms: route.recentMs, count: route.recentCount }
      route.recentMs = route.recentCount = 0
      route.isRecent = false
      return time
    })
  }

  #getBusyMs(index: number): number {
    return (this.#startTimes[index] as number) - (this.#idleTimes[index] as number)
  }

  #getRange(index: number): RouteRange {
    const [start, end] = [this.#startTimes[index] as number, this.#startTimes[index + 1] as number]
    return { start, end, ms: this.#durations[index] as number, route: this.#routes[index] as Route }
  }

  #annotate(index: number): Annotation {
    return this.#annotations.getOrInsertComputed(index, () => ({}))
  }

  #markRecent(route: Route): void {
    if (route.isRecent) return
    route.isRecent = true
    this.#recentRoutes.push(route)
  }

  #checkTurn(time: number): void {
    const loopCount = this.#clock.getLoopCount()
    const index = this.#lastIndex
    const hasTurned = loopCount !== this.#loopCount || this.#idleTimes[index] !== this.#idleTimes[index - 1]
    this.#loopCount = loopCount
    this.#turnCheckTime = time
    if (!hasTurned || this.#getBusyMs(index) - this.#resetBusyMs > this.onTimeMs) return
    this.#turnIndex = index
    this.#spilled = []
  }

  #spill(): void {
    this.#spilled = this.getTurnSegments()
    this.#removeFinished()
  }

  #removeFinished(): void {
    this.fold()
    this.publishEntries()
    const last = this.#lastIndex
    const annotation = this.#annotations.get(last)
    for (const column of [this.#startTimes, this.#idleTimes, this.#steps, this.#sources, this.#stages])
      column[0] = column[last] as number
    this.#owners[0] = this.lastOwner
    this.#owners.fill(BACKGROUND, 1, last + 1)
    this.#annotations.clear()
    if (annotation !== undefined) this.#annotations.set(0, annotation)
    this.#readings = [{ index: 0, time: this.threadTime }]
    this.#lastIndex = this.#foldedCount = this.#turnIndex = 0
  }
}
