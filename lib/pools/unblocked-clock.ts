/** Lag up to this value is part of any wait. */
const NORMAL_LAG_MS = 25
/** A time before the oldest retained stall converts only approximately. */
const MAX_STALLS = 1000
const ROUNDING_MS = 0.001

export interface ClockDependencies {
  /** Monotonic milliseconds. */
  now(): number
  toEpochTime(time: number): number
  /** When the next heartbeat is due, on the `now()` clock. `Infinity` while there is no heartbeat. */
  getBeatDueTime(): number
}

export interface Heartbeat {
  /** When the heartbeat ran, on the `now()` clock. */
  end: number
  lateMs: number
}

/** A clock that stops while the event loop is blocked, so that a block is never reported as a pool wait or hold. */
export class UnblockedClock {
  readonly #dependencies: ClockDependencies
  #offsetMs = 0
  /** For each stall: its `time` on this clock, the offset before it, and its `end` on the monotonic clock. */
  readonly #stalls: { time: number; offsetMs: number; end: number }[] = []

  constructor(dependencies: ClockDependencies) {
    this.#dependencies = dependencies
  }

  now(): number {
    const time = this.#dependencies.now()
    return time - this.#offsetMs - Math.max(0, time - this.#dependencies.getBeatDueTime() - NORMAL_LAG_MS)
  }

  /** The time on this clock at `elapsedMs` of real time ago. */
  getTimeBefore(elapsedMs: number): number {
    const time = this.#dependencies.now() - elapsedMs
    const stall = this.#stalls.find(({ end }) => end > time)
    return Math.min(time - (stall?.offsetMs ?? this.#offsetMs), stall?.time ?? this.now())
  }

  /** A `time` inside a stall converts to the end of the stall, from which a wait is measured. */
  toEpochTime(time: number): number {
    const nextStall = this.#stalls.find((stall) => stall.time > time + ROUNDING_MS)
    return this.#dependencies.toEpochTime(time + (nextStall?.offsetMs ?? this.#offsetMs))
  }

  beat({ end, lateMs }: Heartbeat): void {
    if (lateMs <= NORMAL_LAG_MS) return
    const offsetMs = this.#offsetMs
    this.#offsetMs += lateMs - NORMAL_LAG_MS
    if (this.#stalls.push({ time: end - this.#offsetMs, offsetMs, end }) > MAX_STALLS) this.#stalls.shift()
  }
}
