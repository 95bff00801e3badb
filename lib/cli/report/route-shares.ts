import type { RouteShare, WorkName } from '../../model/finding'
import { formatWork } from '../../model/format'

const MAX_SHOWN = 10
/** Clients choose operation names, so their number is unbounded. At this size, the smaller half is evicted. */
const MAX_KEPT = 100

/** Each route's share over many findings, weighted by their length. */
export class RouteShares {
  /** The time of the findings that list routes. */
  ms = 0
  #usageByName = new Map<string, { work: WorkName; ms: number }>()

  add(routes: RouteShare[] | undefined, ms: number): void {
    if (routes === undefined || ms === 0) return
    this.ms += ms
    for (const { share, ...work } of routes) {
      const name = formatWork(work)
      this.#usageByName.set(name, { work, ms: (this.#usageByName.get(name)?.ms ?? 0) + share * ms })
    }
    if (this.#usageByName.size >= MAX_KEPT) this.#usageByName = new Map(this.#getLargest(MAX_KEPT / 2))
  }

  toArray(): RouteShare[] | undefined {
    if (this.#usageByName.size === 0) return undefined
    return this.#getLargest(MAX_SHOWN).map(([, { work, ms }]) => ({
      ...work,
      share: Number((ms / this.ms).toFixed(3))
    }))
  }

  #getLargest(count: number) {
    return [...this.#usageByName]
      .sort(([a, useA], [b, useB]) => useB.ms - useA.ms || a.localeCompare(b, 'en'))
      .slice(0, count)
  }
}
