// Which checkout will leak is unknown in advance, and a stack for each would add 10% to the cost of a query.

import type { Route } from '../instrumentation/context/owner'

/** Per route. A connection that the library releases is worth only an occasional stack. */
const STACKS_PER_SECOND = { canLeak: 200, other: 5 }

export class StackBudget {
  readonly #counts = new Map<Route, { canLeak: number; other: number }>()
  readonly #unlimitedRoutes = new WeakSet<Route>()

  /** Returns whether `route` may capture one more stack in this second. */
  tryConsume(route: Route, canLeak: boolean): boolean {
    const counts = this.#counts.getOrInsertComputed(route, createCounts)
    const isInBudget = canLeak ? counts.canLeak++ < STACKS_PER_SECOND.canLeak : counts.other++ < STACKS_PER_SECOND.other
    return isInBudget || this.#unlimitedRoutes.has(route)
  }

  /** For a route whose leak was reported without a line, so that its next leak has one. */
  removeLimit(route: Route): void {
    this.#unlimitedRoutes.add(route)
  }

  /** Call it once a second. */
  reset(): void {
    this.#counts.clear()
  }
}

const createCounts = () => ({ canLeak: 0, other: 0 })
