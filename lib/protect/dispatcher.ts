// Runs the scheduler once in each turn of the event loop, for as long as tasks wait.

import type { ProtectSettings } from '../model/protect-options'
import { Scheduler, type Task } from './scheduler'
import type { Flow } from './wait-estimator'

export interface EventLoop {
  now(): number
  /** Number of I/O events that the loop has processed. */
  getEventCount(): number
  getLoopCount(): number
  setImmediate(callback: () => void): unknown
  /** Returns the function that cancels the timer. */
  startTimer(callback: () => void, delayMs: number): () => void
}

/** An empty turn takes about 10 µs. A longer one without I/O events ran timers or immediates. */
const IDLE_TURN_MS = 0.25
/** While the loop is idle and reserved, this is how often the reservations are checked. */
const POLL_INTERVAL_MS = 1

export class Dispatcher {
  readonly scheduler: Scheduler
  readonly #loop: EventLoop
  readonly #onFailure: (error: unknown) => void
  #isTurnScheduled = false
  #cancelTimer: (() => void) | undefined

  constructor(getSettings: () => ProtectSettings, loop: EventLoop, onFailure: (error: unknown) => void) {
    this.scheduler = new Scheduler(getSettings, loop.now)
    this.#loop = loop
    this.#onFailure = onFailure
  }

  /** Returns undefined if `task` was queued, or else the predicted wait for which the caller must reject it. */
  submit(flow: Flow, task: Task): number | undefined {
    // A task that cannot be rejected displaces the oldest one from a full queue.
    if (task.reject === undefined && this.scheduler.isFull(flow))
      this.#loop.setImmediate(this.scheduler.removeHead(flow).start)
    if (!this.#isTurnScheduled) this.#scheduleTurn(1)
    return this.scheduler.enqueue(flow, task)
  }

  /** Starts every waiting task. */
  flush(): void {
    for (const task of this.scheduler.removeAll()) this.#loop.setImmediate(task.start)
  }

  /**
   * Each task starts in its own immediate, so its microtasks have run when the next immediate measures it, and what it
   * throws affects no other task.
   * @param slotCount The most tasks that can start in this turn. It grows by one in each turn that uses all of them.
   */
  #scheduleTurn(slotCount: number): void {
    const loop = this.#loop
    const [startTime, eventCount] = [loop.now(), loop.getEventCount()]
    let startCount = 0
    let isIdle = false
    this.#cancelTimer?.()
    this.#isTurnScheduled = true
    for (let slot = 0; slot < slotCount; slot++) {
      loop.setImmediate(() => {
        if (slot === 0) isIdle = loop.getEventCount() === eventCount && loop.now() - startTime < IDLE_TURN_MS
        const task = this.#runGuarded(() => this.scheduler.dequeue(isIdle && slot === 0))
        if (task === undefined) return
        startCount++
        task.start()
      })
    }
    loop.setImmediate(() => this.#runGuarded(() => this.#endTurn(startCount, isIdle)))
  }

  #endTurn(startCount: number, isIdle: boolean): void {
    this.#isTurnScheduled = false
    for (const { task, retryAfterMs } of this.scheduler.endTurn())
      this.#loop.setImmediate(() => task.reject?.(retryAfterMs))
    if (this.scheduler.isEmpty) return
    if (startCount > 0 || !isIdle) this.#scheduleTurn(startCount + 1)
    else this.#cancelTimer = this.#loop.startTimer(() => this.#scheduleTurn(1), POLL_INTERVAL_MS)
  }

  #runGuarded<Result>(work: () => Result): Result | undefined {
    try {
      return work()
    } catch (error) {
      this.flush()
      this.#onFailure(error)
      return undefined
    }
  }
}
