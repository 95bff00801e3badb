import type { GcTotals } from '../model/finding'

/** A server that allocates normally spends under 5% of its busy time in collections. */
const HEAVY_SHARE = 0.15
/** Fewer are single pauses, which are findings of their own. */
const MIN_COUNT = 5

export const GC_ADVICE =
  'Allocate fewer objects for each request, or retain fewer after it. If they must outlive a request, raise the semi-space size with --max-semi-space-size.'

/** Whether many short collections take a large share of `busyMs`. */
export const isGcHeavy = ({ count, totalMs }: GcTotals, busyMs: number): boolean =>
  count >= MIN_COUNT && totalMs > busyMs * HEAVY_SHARE
