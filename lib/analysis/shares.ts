import type { RouteShare, WorkName } from '../model/finding'
import { rankBy, round } from '../model/math'

/** Background work has an empty name. */
export interface RouteUsage {
  route: { name: WorkName }
  ms: number
}

const MAX_ROUTES = 10

const isNamed = ({ method, operation }: WorkName) => method !== undefined || operation !== undefined

/** Each route's part of `totalMs`, largest first. */
export const getRouteShares = (uses: Iterable<RouteUsage>, totalMs: number): RouteShare[] =>
  rankBy(uses, ({ route }) => route)
    .filter(({ route, ms }) => isNamed(route.name) && ms > 0 && ms >= totalMs / 1000)
    .slice(0, MAX_ROUTES)
    .map(({ route, ms }) => ({ ...route.name, share: round(Math.min(1, ms / totalMs), 3) }))
