// A client may choose an operation's name, and a queue's producer that of a job. Every name reaches its findings, but only
// so many get figures of their own.

import type { Route } from '../instrumentation/context/owner'
import type { WorkName } from '../model/finding'

export const OTHER_OPERATION = '(other)'
export const MAX_NAME_CHARS = 100
/** These get figures on their first use. */
export const FIRST_NAMES = 50
/** Later ones do once they have been used this often, which a made-up name seldom is. */
export const USES_TO_KEEP = 5
export const MAX_KEPT = 500
const MAX_CANDIDATES = 1000

/** A copy with no control characters or broken surrogates. A slice would keep the client's whole string alive. */
const sanitizeName = (name: string) => Buffer.from(name.replace(/\p{Cc}/gu, '\ufffd')).toString()

/** The operations and jobs of one app. */
export class Operations {
  readonly #createRoute: (name: WorkName, base: Route | undefined) => Route
  /** Never forgotten, so no flood can push one out. By the route that they belong to, which a job does not have. */
  readonly #kept = new Map<Route | undefined, Map<string, Route>>()
  /** The least recently used comes first. */
  readonly #candidates = new Map<string, { route: Route; uses: number }>()
  #keptCount = 0

  constructor(createRoute: (name: WorkName, base: Route | undefined) => Route) {
    this.#createRoute = createRoute
  }

  getRoute(base: Route | undefined, given: string): Route {
    const name = given.slice(0, MAX_NAME_CHARS)
    return this.#kept.get(base)?.get(name) ?? this.#unknown(base, sanitizeName(name))
  }

  routes(): Route[] {
    const kept = [...this.#kept.values()].flatMap((byName) => [...byName.values()])
    return [...kept, ...Array.from(this.#candidates.values(), ({ route }) => route)]
  }

  #unknown(base: Route | undefined, operation: string): Route {
    const kept = this.#kept.get(base) ?? new Map<string, Route>()
    this.#kept.set(base, kept)
    if (kept.has(operation)) return kept.get(operation) as Route
    const name = { ...base?.name, operation }
    const key = JSON.stringify(name)
    const candidate = this.#candidates.get(key) ?? { route: this.#createRoute(name, base), uses: 0 }
    const { route } = candidate
    this.#candidates.delete(key)
    const isKept = this.#keptCount < (++candidate.uses < USES_TO_KEEP ? FIRST_NAMES : MAX_KEPT)
    if (isKept || operation === OTHER_OPERATION) {
      if (isKept) this.#keptCount++
      route.countedAs = route
      kept.set(operation, route)
      return route
    }
    route.countedAs = this.getRoute(base, OTHER_OPERATION)
    this.#candidates.set(key, candidate)
    if (this.#candidates.size > MAX_CANDIDATES) this.#candidates.delete(this.#candidates.keys().next().value as string)
    return route
  }
}
