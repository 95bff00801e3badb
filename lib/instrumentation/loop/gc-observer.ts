import { constants, type PerformanceEntry, PerformanceObserver } from 'node:perf_hooks'
import type { GcTotals } from '../../model/finding'
import { getOverlapMs, type TimeRange } from '../../model/math'

type GcEntry = PerformanceEntry & { detail: { kind: number } }

/** Far more than can occur between a stall and its classification. */
const MAX_COLLECTIONS = 2000
const MAX_MARKINGS = 100
/** A shorter collection cannot change a classification. */
const MIN_COLLECTION_MS = 0.5

/** When the garbage collector ran on the thread. Node reports a collection one iteration of the loop after it. */
export class GcObserver implements Disposable {
  #collections: TimeRange[] = []
  /** When V8's threads marked the heap concurrently, ahead of a full collection. */
  readonly #markings: TimeRange[] = []
  #totals: GcTotals = { count: 0, totalMs: 0 }
  readonly #observer = new PerformanceObserver((list) => this.#add(list.getEntries()))

  constructor() {
    this.#observer.observe({ type: 'gc' })
  }

  getRanges(range: TimeRange): { collections: TimeRange[]; markings: TimeRange[] } {
    this.#add(this.#observer.takeRecords())
    const select = (ranges: TimeRange[]) =>
      ranges
        .filter((other) => getOverlapMs(other, range) > 0)
        .map(({ start, end }) => ({ start, end: Math.min(end, range.end) }))
    return { collections: select(this.#collections), markings: select(this.#markings) }
  }

  /** Since the last call of `takeTotals`. */
  get totals(): GcTotals {
    this.#add(this.#observer.takeRecords())
    return this.#totals
  }

  takeTotals(): GcTotals {
    const { totals } = this
    this.#totals = { count: 0, totalMs: 0 }
    return totals
  }

  [Symbol.dispose](): void {
    this.#observer.disconnect()
  }

  #add(entries: PerformanceEntry[]): void {
    for (const { startTime: start, duration, detail } of entries as GcEntry[]) {
      this.#totals.count++
      this.#totals.totalMs += duration
      if (duration >= MIN_COLLECTION_MS) this.#collections.push({ start, end: start + duration })
      const marking = this.#markings.at(-1)
      if (marking?.end === Infinity) {
        if (detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR) marking.end = start
      } else if (detail.kind === constants.NODE_PERFORMANCE_GC_INCREMENTAL) {
        if (this.#markings.push({ start, end: Infinity }) > MAX_MARKINGS) this.#markings.shift()
      }
    }
    if (this.#collections.length > MAX_COLLECTIONS) this.#collections = this.#collections.slice(-MAX_COLLECTIONS / 2)
  }
}
