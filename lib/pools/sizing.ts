interface UsageSample {
  start: number
  used: number
  /** Holders plus waiters. */
  demand: number
  isStarved: boolean
}

export const SIZING_WINDOW_MS = 600_000
/** A smaller surplus of connections is not worth reporting. */
const MIN_SURPLUS = 8

const createSample = (start: number): UsageSample => ({ start, used: 0, demand: 0, isStarved: false })

/** The peak usage of the last ten minutes, and the advice on the pool's size that follows from it. */
export class PoolSizing {
  readonly #startTime: number
  #current: UsageSample
  #samples: UsageSample[]

  constructor(time: number) {
    this.#startTime = time
    this.#current = createSample(time)
    this.#samples = [this.#current]
  }

  get peakUsed(): number {
    return this.#getPeak('used')
  }

  recordUsage(used: number, waiting: number): void {
    const sample = this.#current
    if (used > sample.used) sample.used = used
    if (used + waiting > sample.demand) sample.demand = used + waiting
  }

  /** For a wait that a larger pool would have prevented, which excludes one behind a leak or a self-deadlock. */
  recordStarvation(): void {
    this.#current.isStarved = true
  }

  /** After a leak or a self-deadlock, earlier waits are no evidence that the pool is too small. */
  clearStarvation(): void {
    for (const sample of this.#samples) sample.isStarved = false
  }

  tick(time: number): void {
    this.#current = createSample(time)
    this.#samples = [...this.#samples.filter(({ start }) => time - start <= SIZING_WINDOW_MS), this.#current]
  }

  getAdvice(limit: number): string | undefined {
    if (limit === Infinity) return undefined
    if (this.#samples.some(({ isStarved }) => isStarved))
      return `The pool is too small: peak demand was ${this.#getPeak('demand')} connections, and the limit is ${limit}. Raise the limit, or shorten the holds.`
    const peak = this.peakUsed
    // A new or unused pool provides no evidence.
    if (this.#current.start - this.#startTime < SIZING_WINDOW_MS || peak === 0) return undefined
    return peak * 4 <= limit && limit - peak * 2 >= MIN_SURPLUS
      ? `The pool is oversized: at most ${peak} of ${limit} connections were in use in the last ten minutes. A limit of ${peak * 2} is sufficient.`
      : undefined
  }

  #getPeak(field: 'used' | 'demand'): number {
    return Math.max(...this.#samples.map((sample) => sample[field]))
  }
}
