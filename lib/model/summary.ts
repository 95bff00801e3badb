import type { FORMAT_VERSION, GcTotals, Library, Origin, WorkName } from './finding'
import { round } from './math'

export interface Percentiles {
  p50Ms: number
  p99Ms: number
  maxMs: number
}

/** Stands for all routes past a limit. No route pattern has this form. */
export const OTHER_ROUTES = '(other)'

/** The loop time of one function or library. With only `ms`, it is time in Node and Fastify themselves. */
export interface CodeHotspot {
  ms: number
  origin?: Origin
  library?: Library
  /** The time was spent in a native call, such as `JSON.parse`, whose line is approximate or unknown. */
  native?: true
}

/** Background work has no name. The remainder has only `route: OTHER_ROUTES`. */
export interface RouteSummary extends WorkName {
  /** Requests or jobs that ended in the period. 0 for background work. */
  count: number
  loopMs: number
  /** Costliest first. Empty when the route has no stack samples. */
  hotspots: CodeHotspot[]
}

/** How the loop was used from `time - durationMs` to `time`. */
export interface Summary {
  version: typeof FORMAT_VERSION
  time: number
  durationMs: number
  utilization: number
  lag: Percentiles
  /** Collections interrupt the routes' code, so their time is also in `loopMs`. */
  gc: GcTotals
  /** Costliest first. `loopMs` sums to `utilization * durationMs`. */
  routes: RouteSummary[]
}

/** Adds a row's figures to the remainder, which is created if there is none. */
export function addToRemainder(rows: RouteSummary[], { count, loopMs }: Pick<RouteSummary, 'count' | 'loopMs'>): void {
  let remainder = rows.find(({ route }) => route === OTHER_ROUTES)
  if (remainder === undefined) rows.push((remainder = { route: OTHER_ROUTES, count: 0, loopMs: 0, hotspots: [] }))
  remainder.count += count
  remainder.loopMs = round(remainder.loopMs + loopMs)
  rows.sort((a, b) => b.loopMs - a.loopMs)
}
