import { type Buckets, type Interval, type Period, roundMs } from './model'

/** About five pixels a bar on a laptop. */
const MAX_BUCKETS = 200
/** From 100 ms to a day. Each divides the next, so buckets merge exactly as the period grows. */
const BUCKET_SIZES_MS = [0.1, 0.2, 1, 2, 10, 30, 60, 120, 600, 1800, 3600, 10_800, 21_600, 86_400].map((s) => s * 1000)

export function createBuckets({ from, to }: Period): Buckets {
  for (let step = 0, bucketMs = 0; ; step++) {
    bucketMs = BUCKET_SIZES_MS[step] ?? bucketMs * 2
    const first = Math.floor(from / bucketMs)
    const length = Math.floor(to / bucketMs) - first + 1
    if (length <= MAX_BUCKETS) return { start: first * bucketMs, bucketMs, length }
  }
}

export function mergePeriods(a: Period | undefined, b: Period): Period {
  return a ? { from: Math.min(a.from, b.from), to: Math.max(a.to, b.to) } : b
}

/** One bucket's content: the exact extent of what was added, the sum of its `ms`, and the maximum of its `peak`. */
export interface Cell extends Interval {
  peak: number
}

function addCell(cells: Map<number, Cell>, bucketMs: number, cell: Cell): void {
  const total = cells.getOrInsertComputed(Math.floor(cell.from / bucketMs), () => ({ ...cell, ms: 0 }))
  total.from = Math.min(total.from, cell.from)
  total.to = Math.max(total.to, cell.to)
  total.ms += cell.ms
  total.peak = Math.max(total.peak, cell.peak)
}

/** Milliseconds over time, in constant memory, for input in any order. */
export class Timeline {
  #period: Period | undefined
  #bucketMs = 0
  #cells = new Map<number, Cell>()

  get period(): Period | undefined {
    return this.#period
  }

  /** Spreads `ms` evenly over the period. */
  add({ from, to }: Period, ms: number, peak = 0): void {
    this.#extend({ from, to })
    const bucketMs = this.#bucketMs
    if (to <= from) return addCell(this.#cells, bucketMs, { from, to: from, ms, peak })
    for (let start = Math.floor(from / bucketMs) * bucketMs; start < to; start += bucketMs) {
      const [partFrom, partTo] = [Math.max(from, start), Math.min(to, start + bucketMs)]
      addCell(this.#cells, bucketMs, { from: partFrom, to: partTo, ms: (ms * (partTo - partFrom)) / (to - from), peak })
    }
  }

  merge(other: Timeline): void {
    if (other.#period) this.#extend(other.#period)
    for (const cell of other.#cells.values()) addCell(this.#cells, this.#bucketMs, cell)
  }

  /** One element for each of `buckets`, which must cover this timeline's period. */
  toCells({ start, bucketMs, length }: Buckets): (Cell | undefined)[] {
    const cells = this.#resample(bucketMs)
    return Array.from({ length }, (_, index) => cells.get(start / bucketMs + index))
  }

  toArray(buckets: Buckets): number[] {
    return this.toCells(buckets).map((cell) => roundMs(cell?.ms ?? 0))
  }

  /** Merges the cells that are contiguous across a bucket boundary. */
  toIntervals(buckets: Buckets): Interval[] {
    const intervals: Interval[] = []
    for (const { from, to, ms } of this.toCells(buckets).filter((cell) => cell !== undefined)) {
      const last = intervals.at(-1)
      if (last?.to === from) Object.assign(last, { to, ms: last.ms + ms })
      else intervals.push({ from, to, ms })
    }
    return intervals
  }

  #extend(period: Period): void {
    this.#period = mergePeriods(this.#period, period)
    const { bucketMs } = createBuckets(this.#period)
    if (bucketMs !== this.#bucketMs) this.#cells = this.#resample(bucketMs)
    this.#bucketMs = bucketMs
  }

  #resample(bucketMs: number): Map<number, Cell> {
    const cells = new Map<number, Cell>()
    for (const cell of this.#cells.values()) addCell(cells, bucketMs, cell)
    return cells
  }
}
