// Weighted fair queueing on loop time. Each flow has a start tag that grows by the loop time of its tasks, and the flow
// with the smallest finish tag goes next. On an idle loop it goes at once. On a busy loop, virtual time and a deficit
// counter both advance at `share`, which is therefore the rate that the flows are guaranteed together.

import { sumBy, sumMs } from '../model/math'
import type { ProtectSettings } from '../model/protect-options'
import { type Flow, WaitEstimator } from './wait-estimator'

export interface Task {
  start(): void
  /** Absent for work that is never rejected, and so has no timeout. */
  reject?(retryAfterMs: number): void
  /** Whether a started task has no further loop time to come. */
  isFinished(): boolean
}

interface Entry {
  task: Task
  time: number
  /** Predicted latency without the scheduler. */
  fifoLatencyMs: number
  /** Predicted `servedMs` of the queue when this task reaches its head. */
  predictedServedMs: number
}

class FlowQueue {
  /** In arrival order. Tasks without a timeout continue work that has begun, so they go first. */
  readonly untimed = new Map<Task, Entry>()
  readonly timed = new Map<Task, Entry>()
  startTag = 0
  servedMs = 0
  /** Since the queue was last empty. */
  longestWaitMs = 0

  constructor(readonly flow: Flow) {}

  get size(): number {
    return this.untimed.size + this.timed.size
  }

  get head(): Entry {
    return (getFirst(this.untimed) ?? getFirst(this.timed)) as Entry
  }

  get finishTag(): number {
    return this.startTag + this.flow.costMs
  }
}

export const MAX_WAITING = 10_000
/** A task that would have finished within this fraction of `maxWaitMs` without the scheduler is not rejected. */
const FIFO_WAIT_FRACTION = 0.5
/** Such a task has priority after `maxWaitMs`. If it then waits this much longer than that fraction, any order is overloaded. */
const PRIORITY_MARGIN_MS = 750
/** A cost may be stale, so a prediction rejects only once a task of the same backlog has waited this fraction of `maxWaitMs`. */
const OBSERVED_WAIT_FRACTION = 0.5
/** Each flow may always have this much loop time reserved, so that short tasks do not wait for another flow's I/O. */
const FLOW_RESERVATION_MS = 50
/** Up to this offered load, queues drain by themselves. */
const MAX_SUSTAINABLE_LOAD = 0.9
/** Overdue tasks start regardless of `share`, but only for this long in each turn, so that other work is still served. */
const MAX_OVERDUE_TURN_MS = 25
/**
 * Below `maxLoad` the loop can keep up only if awaits overlap, so each `loadStep` of headroom allows one more unit of
 * reserved time. The unit is the task's cost, at least `minUnitMs`, and grows with the wait of a queue that falls behind.
 */
const OVERLAP = { maxLoad: 1.1, loadStep: 0.1, minUnitMs: 50, waitFraction: 0.1 }

const getFirst = (entries: Map<Task, Entry>) => entries.values().next().value

export class Scheduler {
  readonly #estimator = new WaitEstimator()
  readonly #getSettings: () => ProtectSettings
  readonly #now: () => number
  readonly #queues = new WeakMap<Flow, FlowQueue>()
  readonly #backlogged = new Set<FlowQueue>()
  /** Expected loop time of tasks that have started and are awaiting. Elapsed time consumes it, oldest first. */
  #reservations: { queue: FlowQueue; task: Task; ms: number }[] = []
  /** The task that `dequeue()` last returned, until it is charged. */
  #running: { queue: FlowQueue; task: Task } | undefined
  #time: number
  #virtualTime = 0
  #deficitMs = 0
  /** Loop time of the tasks that have started in this turn. */
  #turnMs = 0
  /** Since when overdue tasks have had priority without a break. */
  #priorityStartTime = Infinity

  constructor(getSettings: () => ProtectSettings, now: () => number) {
    this.#getSettings = getSettings
    this.#now = now
    this.#time = now()
  }

  get isEmpty(): boolean {
    return this.#backlogged.size === 0
  }

  getSize(flow: Flow): number {
    return this.#queues.get(flow)?.size ?? 0
  }

  isFull(flow: Flow): boolean {
    return this.getSize(flow) * this.#backlogged.size >= MAX_WAITING
  }

  /** Returns undefined if `task` was queued, or else the predicted wait for which the caller must reject it. */
  enqueue(flow: Flow, task: Task): number | undefined {
    // A running task that enqueues another is charged at the next `dequeue()` or `endTurn()`.
    if (this.#running === undefined) this.#advance()
    const { maxWaitMs } = this.#getSettings()
    const time = this.#now()
    const queue = this.#queues.getOrInsertComputed(flow, () => new FlowQueue(flow))
    this.#estimator.recordArrival(flow, maxWaitMs)
    const predictedServedMs = queue.servedMs + queue.size * flow.costMs
    const entry = { task, time, fifoLatencyMs: this.#estimator.fifoBacklogMs, predictedServedMs }
    if (queue.size === 0) {
      const startTags = this.#backlogged.values().map(({ startTag }) => startTag)
      queue.startTag = Math.max(queue.startTag, Math.min(this.#virtualTime, ...startTags))
      queue.longestWaitMs = 0
    } else if (task.reject !== undefined) {
      const waitMs = this.#predictWaitMs(queue)
      queue.longestWaitMs = Math.max(queue.longestWaitMs, time - (getFirst(queue.timed) ?? queue.head).time)
      const isConfirmed = queue.longestWaitMs >= maxWaitMs * OBSERVED_WAIT_FRACTION
      if (this.isFull(flow) || (waitMs > maxWaitMs && isConfirmed && this.#canReject(queue, entry))) return waitMs
    }
    queue[task.reject === undefined ? 'untimed' : 'timed'].set(task, entry)
    this.#backlogged.add(queue)
    return undefined
  }

  /** Returns whether `task` was waiting. */
  remove(flow: Flow, task: Task): boolean {
    const queue = this.#queues.get(flow)
    if (queue === undefined || !(queue.timed.delete(task) || queue.untimed.delete(task))) return false
    if (queue.size === 0) this.#backlogged.delete(queue)
    return true
  }

  /** Removes the next task of a non-empty `flow` without charging it. */
  removeHead(flow: Flow): Task {
    const { task } = (this.#queues.get(flow) as FlowQueue).head
    this.remove(flow, task)
    return task
  }

  removeAll(): Task[] {
    const tasks = [...this.#backlogged].flatMap(({ untimed, timed }) => [...untimed.keys(), ...timed.keys()])
    for (const { untimed, timed } of this.#backlogged) for (const entries of [untimed, timed]) entries.clear()
    this.#backlogged.clear()
    return tasks
  }

  /**
   * Returns the task to start now, if any. It is charged the time until the next `dequeue()` or `endTurn()`.
   * @param isIdle No other work is ready.
   */
  dequeue(isIdle: boolean): Task | undefined {
    this.#advance()
    const overdue = this.#findOverdue()
    if (overdue !== undefined) this.#priorityStartTime = Math.min(this.#priorityStartTime, this.#time)
    if (overdue !== undefined && this.#turnMs >= MAX_OVERDUE_TURN_MS) return undefined
    const queue = overdue ?? this.#findEligible(isIdle)
    if (queue === undefined || (queue !== overdue && !this.#canReserve(queue))) return undefined
    // Service beyond the guarantee is not repaid later.
    this.#deficitMs = Math.max(0, this.#deficitMs)
    this.#virtualTime = Math.max(this.#virtualTime, queue.startTag)
    const { task } = (overdue && getFirst(overdue.timed)) ?? queue.head
    this.remove(queue.flow, task)
    this.#running = { queue, task }
    return task
  }

  /** @param otherMs Loop time of work that is not queued, in the `intervalMs` since the last call. */
  recordOtherWork(otherMs: number, intervalMs: number): void {
    this.#advance()
    this.#estimator.recordOtherWork(otherMs)
    if (this.#estimator.offeredLoad > MAX_SUSTAINABLE_LOAD) return
    // The continuations of started tasks keep the loop busy too, so the flows also get what other work left unused.
    const unusedMs = Math.max(0, (1 - this.#getSettings().share) * intervalMs - otherMs)
    this.#virtualTime += unusedMs / Math.max(1, this.#backlogged.size)
  }

  /** Ends a turn of the event loop. Removes and returns the tasks that have timed out, for the caller to reject. */
  endTurn(): { task: Task; retryAfterMs: number }[] {
    this.#advance()
    // Unused credit expires, or it would add up to one long stall.
    this.#deficitMs = Math.min(0, this.#deficitMs)
    this.#turnMs = 0
    const expired = []
    for (const queue of this.#backlogged) {
      for (
        let entry = this.#getOverdue(queue);
        entry && this.#canReject(queue, entry);
        entry = this.#getOverdue(queue)
      ) {
        this.remove(queue.flow, entry.task)
        expired.push({ task: entry.task, retryAfterMs: this.#predictWaitMs(queue) })
      }
    }
    if (!this.#backlogged.values().some((queue) => this.#getOverdue(queue))) this.#priorityStartTime = Infinity
    return expired
  }

  /** Returns the queue of the oldest task that has timed out and cannot be rejected. */
  #findOverdue(): FlowQueue | undefined {
    let oldest: { queue: FlowQueue; time: number } | undefined
    for (const queue of this.#backlogged) {
      const entry = this.#getOverdue(queue)
      if (entry === undefined || this.#canReject(queue, entry)) continue
      if (entry.time < (oldest?.time ?? Infinity)) oldest = { queue, time: entry.time }
    }
    return oldest?.queue
  }

  #findEligible(isIdle: boolean): FlowQueue | undefined {
    let next: FlowQueue | undefined
    for (const queue of this.#backlogged) {
      const isEligible = isIdle || (this.#deficitMs >= 0 && queue.startTag <= this.#virtualTime)
      if (isEligible && queue.finishTag < (next?.finishTag ?? Infinity)) next = queue
    }
    return next
  }

  #advance(): void {
    const elapsedMs = this.#now() - this.#time
    this.#time += elapsedMs
    const guaranteedMs = elapsedMs * this.#getSettings().share
    this.#virtualTime += guaranteedMs / Math.max(1, this.#backlogged.size)
    this.#deficitMs = Math.min(this.#deficitMs + guaranteedMs, this.isEmpty ? 0 : Infinity)
    this.#estimator.advance(elapsedMs, !this.isEmpty)
    let remainingMs = elapsedMs
    this.#reservations = this.#reservations.filter((reservation) => {
      const consumedMs = Math.min(remainingMs, reservation.ms)
      remainingMs -= consumedMs
      reservation.ms -= consumedMs
      return reservation.ms > 0 && !reservation.task.isFinished()
    })
    if (this.#running === undefined) return
    const { queue, task } = this.#running
    this.#running = undefined
    const reservedMs = task.isFinished() ? 0 : Math.max(0, queue.flow.costMs - elapsedMs)
    if (reservedMs > 0) this.#reservations.push({ queue, task, ms: reservedMs })
    this.#deficitMs -= elapsedMs
    this.#turnMs += elapsedMs
    queue.startTag += elapsedMs + reservedMs
    queue.servedMs += elapsedMs + reservedMs
    this.#estimator.recordService(elapsedMs + reservedMs)
  }

  /** Tasks that await before they block leave the loop idle. Without this limit all would start, and block together. */
  #canReserve(queue: FlowQueue): boolean {
    const { costMs } = queue.flow
    const overlapCount = Math.max(0, OVERLAP.maxLoad - this.#estimator.offeredLoad) / OVERLAP.loadStep
    const unitMs = Math.max(costMs, OVERLAP.minUnitMs, (this.#time - queue.head.time) * OVERLAP.waitFraction)
    if (sumMs(this.#reservations) <= overlapCount * unitMs) return true
    return sumMs(this.#reservations.filter((other) => other.queue === queue)) + costMs <= FLOW_RESERVATION_MS
  }

  #getOverdue({ timed }: FlowQueue): Entry | undefined {
    const entry = getFirst(timed)
    return entry && this.#time - entry.time >= this.#getSettings().maxWaitMs ? entry : undefined
  }

  /** If the tasks ahead of `entry` took longer than predicted, they would have delayed it in FIFO order too. */
  #canReject(queue: FlowQueue, entry: Entry): boolean {
    const fifoLatencyMs = entry.fifoLatencyMs + Math.max(0, queue.servedMs - entry.predictedServedMs)
    const { maxWaitMs } = this.#getSettings()
    const priorityWaitMs = this.#time - Math.max(entry.time + maxWaitMs, this.#priorityStartTime)
    return Math.max(fifoLatencyMs, priorityWaitMs - PRIORITY_MARGIN_MS) > maxWaitMs * FIFO_WAIT_FRACTION
  }

  /** Until a new task of `queue` starts, every flow receives as much loop time as `queue` does, or all that it needs. */
  #predictWaitMs({ flow, size }: FlowQueue): number {
    const workMs = sumBy([...this.#backlogged], (other) => Math.min(other.size * other.flow.costMs, size * flow.costMs))
    // The task that is running or reserved now counts as one more.
    return (workMs + flow.costMs) / Math.max(this.#getSettings().share, this.#estimator.serviceRate)
  }
}
