import { sumBy, sumMs } from '../model/math'

/** Follows a change of cost within 16 requests of a slow route, or 16 heartbeats of a busy one. */
const MAX_SAMPLES = 16
/** The longest sample counts for at most this many times the second longest. */
const OUTLIER_FACTOR = 4
/** A job that yields for minutes must not be scheduled as one block of that length. */
const MAX_COST_MS = 1000

/** Loop time per request, over a sliding window. A sample starts at each heartbeat before which requests started. */
export class CostEstimator {
  meanMs = 0
  /** The mean with its longest sample capped, so that one cold start, collection or pause predicts nothing. */
  robustMeanMs = 0
  /** Requests started since the last `record()`. Counting them reads no clock. */
  startCount = 0
  readonly #samples: { ms: number; startCount: number }[] = []

  get sampleCount(): number {
    return this.#samples.length
  }

  record(ms: number): void {
    const samples = this.#samples
    if (this.startCount > 0 && samples.push({ ms: 0, startCount: this.startCount }) > MAX_SAMPLES) samples.shift()
    this.startCount = 0
    const latest = samples.at(-1)
    if (latest === undefined) return
    latest.ms += ms
    const totalMs = sumMs(samples)
    const startCount = sumBy(samples, (sample) => sample.startCount)
    // Requests of the latest sample may still be awaiting, so they count only as far as their time has been measured.
    const earlierMeanMs = (totalMs - latest.ms) / (startCount - latest.startCount)
    const totalCount = startCount - (earlierMeanMs > 0 ? Math.max(0, latest.startCount - latest.ms / earlierMeanMs) : 0)
    const [longestMs = 0, secondMs = 0] = samples.map(({ ms }) => ms).sort((a, b) => b - a)
    const outlierMs = Math.max(0, longestMs - secondMs * OUTLIER_FACTOR)
    this.meanMs = totalMs / totalCount
    this.robustMeanMs = Math.min(MAX_COST_MS, (totalMs - outlierMs) / totalCount)
  }
}
