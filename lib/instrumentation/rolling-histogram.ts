import perfHooks, { createHistogram, type Histogram } from 'node:perf_hooks'
import { round } from '../model/math'
import type { Percentiles } from '../model/snapshot'

/** Microseconds, up to one day. Two figures give 1% precision in about 30 KB a histogram. */
const RANGE = { highest: 86_400e6, figures: 2 }
const CHUNKS_PER_WINDOW = 6

/** Not declared in @types/node: https://github.com/nodejs/node/pull/65825 */
const { createSlidingWindowHistogram } = perfHooks as unknown as {
  createSlidingWindowHistogram(options: typeof RANGE & { chunks: number; chunkDuration: number }): {
    record(value: number): void
    snapshot(): Histogram
  }
}

/** Percentiles of durations, since the last tick and over a sliding window. */
export class RollingHistogram {
  readonly #interval = createHistogram(RANGE)
  readonly #window
  /** A histogram rounds values up to its precision, so the exact maximums limit what it reports. */
  #intervalMaxUs = 0
  #lifetimeMaxUs = 0

  constructor({ windowMs = 60_000 } = {}) {
    // The extra chunk is the incomplete current one.
    const chunks = { chunks: CHUNKS_PER_WINDOW + 1, chunkDuration: windowMs / CHUNKS_PER_WINDOW }
    this.#window = createSlidingWindowHistogram({ ...RANGE, ...chunks })
  }

  record(ms: number): void {
    const us = Math.min(Math.max(Math.round(ms * 1000), 1), RANGE.highest)
    this.#interval.record(us)
    this.#window.record(us)
    this.#intervalMaxUs = Math.max(this.#intervalMaxUs, us)
    this.#lifetimeMaxUs = Math.max(this.#lifetimeMaxUs, us)
  }

  /** Returns the percentiles since the previous call. The window slides on the process's clock, whatever `_at` is. */
  tick(_at?: number): Percentiles {
    const percentiles = getPercentiles(this.#interval, this.#intervalMaxUs)
    this.#interval.reset()
    this.#intervalMaxUs = 0
    return percentiles
  }

  /** Covers the last `windowMs`, and up to a sixth more. */
  read(): Percentiles {
    return getPercentiles(this.#window.snapshot(), this.#lifetimeMaxUs)
  }
}

function getPercentiles(histogram: Histogram, limitUs: number): Percentiles {
  if (histogram.count === 0) return { p50Ms: 0, p99Ms: 0, maxMs: 0 }
  const getMs = (percentile: number) => round(Math.min(histogram.percentile(percentile), limitUs) / 1000, 2)
  return { p50Ms: getMs(50), p99Ms: getMs(99), maxMs: getMs(100) }
}
