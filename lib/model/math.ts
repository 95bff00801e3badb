export interface TimeRange {
  start: number
  end: number
}

/** How much of `span` lies inside `within`. */
export const getOverlapMs = (span: TimeRange, within: TimeRange): number =>
  Math.max(0, Math.min(span.end, within.end) - Math.max(span.start, within.start))

export const sumBy = <Item>(items: readonly Item[], valueOf: (item: Item) => number): number =>
  items.reduce((sum, item) => sum + valueOf(item), 0)

export const sumMs = (items: readonly { ms: number }[]): number => sumBy(items, ({ ms }) => ms)

/** The part of the items' time, from 0 to 1, that went to those that match. */
export const getShare = <Item extends { ms: number }>(
  items: readonly Item[],
  matches: (item: Item) => boolean
): number => sumMs(items.filter(matches)) / (sumMs(items) || 1)

export const round = (value: number, digits = 1): number => Math.round(value * 10 ** digits) / 10 ** digits

/** Adds up time by key, largest first. Each total keeps the first item that had its key. */
export function rankBy<Item extends { ms: number }>(items: Iterable<Item>, keyOf: (item: Item) => unknown): Item[] {
  const totals = new Map<unknown, Item>()
  for (const item of items) {
    const key = keyOf(item)
    const total = totals.get(key)
    if (total === undefined) totals.set(key, { ...item })
    else total.ms += item.ms
  }
  return [...totals.values()].sort((a, b) => b.ms - a.ms)
}
