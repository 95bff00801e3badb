// Compares each route's loop time per request, which does not scale with traffic.
import type { LoopRoute, LoopUsage, RouteChange, RouteCost } from '../model'
import { exceedsFactor } from './verdict'

/** Runs of one build differ by up to 20% on a shared machine. */
const RUN_NOISE = 0.3
/** The sampling error of a mean of n requests is this multiple of the mean over √n. */
const SAMPLING_NOISE = 2
/** One request may absorb this much of lazy initialization, a major collection or preemption. */
const OUTLIER_MS = 100
/** The cost of a trivial route varies by this much with the batching of socket reads and writes. */
const MIN_CHANGE_MS = 0.05
/** With unoptimized code and cold CPU caches, as at low traffic, a request costs up to this much more. */
const COLD_PENALTY_MS = 0.4
/** By this many requests, V8 has optimized a route's code path. */
const WARM_REQUEST_COUNT = 5000
const STANDARD_ERRORS = 2.5

const STATUS_ORDER: RouteChange['status'][] = ['worse', 'better', 'inconclusive', 'same', 'unmatched']

interface MeasuredRoute extends Omit<LoopRoute, 'msPerRequest'>, RouteCost {
  /** From 0 to 1. Only a route that keeps the loop busy by itself, over many requests, runs warm. */
  warmth: number
}

/** The largest difference that noise explains. Independent sources add in quadrature. */
function getMarginMs(cheaper: MeasuredRoute, costlier: MeasuredRoute): number {
  const noiseMs = Math.hypot(
    cheaper.msPerRequest * RUN_NOISE,
    (cheaper.msPerRequest * SAMPLING_NOISE) / Math.sqrt(Math.min(cheaper.count, costlier.count)),
    MIN_CHANGE_MS + COLD_PENALTY_MS * (1 - costlier.warmth),
    STANDARD_ERRORS * Math.hypot(cheaper.standardErrorMs ?? 0, costlier.standardErrorMs ?? 0)
  )
  return Math.max(noiseMs, OUTLIER_MS / costlier.count)
}

function getStatus(before?: MeasuredRoute, after?: MeasuredRoute): RouteChange['status'] {
  if (!before || !after) return 'unmatched'
  const riseMs = after.msPerRequest - before.msPerRequest
  if (riseMs > getMarginMs(before, after)) return 'worse'
  if (-riseMs > getMarginMs(after, before)) return 'better'
  return exceedsFactor(after.msPerRequest / before.msPerRequest) ? 'inconclusive' : 'same'
}

function indexRoutes({ routes, durationMs }: LoopUsage): Map<string, MeasuredRoute> {
  const measured = routes.flatMap(({ msPerRequest, ...route }) => {
    const warmth = Math.min(1, route.loopMs / durationMs) * Math.min(1, route.count / WARM_REQUEST_COUNT)
    return msPerRequest === undefined ? [] : { ...route, msPerRequest, warmth }
  })
  return new Map(measured.map((route) => [route.subject, route]))
}

const toCost = ({ count, loopMs, msPerRequest }: RouteCost): RouteCost => ({ count, loopMs, msPerRequest })

/** Ordered by status, and within it by loop time. */
export function compareRoutes(beforeLoop: LoopUsage, afterLoop: LoopUsage): RouteChange[] {
  const [beforeRoutes, afterRoutes] = [indexRoutes(beforeLoop), indexRoutes(afterLoop)]
  const removedRoutes = beforeRoutes.values().filter(({ subject }) => !afterRoutes.has(subject))
  return [...afterRoutes.values(), ...removedRoutes]
    .map(({ subject, method, route, operation }): RouteChange => {
      const [before, after] = [beforeRoutes.get(subject), afterRoutes.get(subject)]
      return {
        status: getStatus(before, after),
        subject,
        method,
        route,
        operation,
        before: before && toCost(before),
        after: after && toCost(after),
        hotspots: after?.hotspots ?? []
      }
    })
    .sort((a, b) => STATUS_ORDER.indexOf(a.status) - STATUS_ORDER.indexOf(b.status))
}
