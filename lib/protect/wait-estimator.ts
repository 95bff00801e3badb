// Predicts how long a new request would wait, with and without the scheduler.

export interface Flow {
  /** Expected loop time of one task. */
  readonly costMs: number
}

/** Time constant of the moving averages: ten blocks of 100 ms. */
const TIME_CONSTANT_MS = 1000
/** A higher load decides nothing more, and would take longer to decay after one burst. */
const MAX_LOAD = 1.5
/** A second average detects the start of a flood sooner. It is noisier, so it counts only above a margin. */
const BURST = { timeConstantMs: 250, loadMargin: 0.6 }
/** The service rate starts at 1, with the weight of this much measured time. */
const PRIOR_MS = 100
/** Clients give up, so a FIFO backlog does not grow without limit. It exceeds `maxWaitMs` by at most this much. */
const MAX_EXCESS_BACKLOG_MS = 1000
/**
 * Clients that send as fast as they are answered fill whatever time is left, so their work is no evidence of overload.
 * Other work adds to the FIFO backlog only where it exceeds this much between two heartbeats, as under overload.
 */
const ELASTIC_WORK_MS = 25

export class WaitEstimator {
  /** The work that a server without `protect`, which runs every request in arrival order, would still have to do. */
  fifoBacklogMs = 0
  /** Time without such a backlog since the last `recordOtherWork()`. */
  #fifoIdleMs = 0
  // Exponentially decaying sums.
  #offeredMs = 0
  #burstMs = 0
  #servedMs = 0
  #backloggedMs = 0

  /** Work that arrives per unit of time, rejected work included. Above 1, the loop cannot serve it. */
  get offeredLoad(): number {
    return Math.max(this.#offeredMs / TIME_CONSTANT_MS, this.#burstMs / BURST.timeConstantMs - BURST.loadMargin)
  }

  /** The fraction of the loop that queued work has received while some was waiting. */
  get serviceRate(): number {
    return Math.min(1, (this.#servedMs + PRIOR_MS) / (this.#backloggedMs + PRIOR_MS))
  }

  recordArrival({ costMs }: Flow, maxWaitMs: number): void {
    this.#offeredMs = Math.min(this.#offeredMs + costMs, MAX_LOAD * TIME_CONSTANT_MS)
    this.#burstMs += costMs
    this.fifoBacklogMs = Math.min(this.fifoBacklogMs + costMs, maxWaitMs + MAX_EXCESS_BACKLOG_MS)
  }

  /** @param ms Loop time of work that is not queued, since the last call. */
  recordOtherWork(ms: number): void {
    this.fifoBacklogMs += Math.max(0, ms - ELASTIC_WORK_MS - this.#fifoIdleMs)
    this.#fifoIdleMs = 0
  }

  recordService(ms: number): void {
    this.#servedMs += ms
  }

  advance(elapsedMs: number, isBacklogged: boolean): void {
    this.#fifoIdleMs += Math.max(0, elapsedMs - this.fifoBacklogMs)
    this.fifoBacklogMs = Math.max(0, this.fifoBacklogMs - elapsedMs)
    const decay = Math.exp(-elapsedMs / TIME_CONSTANT_MS)
    this.#offeredMs *= decay
    this.#burstMs *= Math.exp(-elapsedMs / BURST.timeConstantMs)
    this.#servedMs *= decay
    this.#backloggedMs = this.#backloggedMs * decay + (isBacklogged ? elapsedMs : 0)
  }
}
