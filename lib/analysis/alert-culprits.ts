import type { Alert, AlertCulprit, AlertName } from '../model/alert'
import { type Finding, type GcTotals, getAttributedWork, type Kind, type WorkName } from '../model/finding'
import { rankBy, round, sumMs } from '../model/math'
import type { RouteSummary } from '../model/summary'
import { getAdvice } from './advice'
import { GC_ADVICE, isGcHeavy } from './gc-pressure'

/** A possible culprit, and the time that it caused. */
export type Charge = Omit<AlertCulprit, 'totalMs'> & { ms: number }

/** What is known of an alert's window. */
export interface AlertEvidence {
  /** From findings. */
  charges: Charge[]
  routes: RouteSummary[]
  busyMs: number
  /** The sum of each interval's p99. */
  lagMs: number
  gc: GcTotals
}

const MAX_CULPRITS = 3
/** Anything with a smaller share of the time is incidental. */
const MIN_SHARE = 0.05
/** With this share of the busy time in pauses, the loop time of a route is mostly its wait for a CPU. */
const STARVED_SHARE = 0.25

const EXPLAINING_KINDS: Record<AlertName, Kind[]> = {
  lag: ['block', 'saturation', 'pause'],
  utilization: ['block', 'pause'],
  blocked: ['block'],
  threadpool: ['threadpool-starvation'],
  pool: ['pool-starvation']
}

const ALL_KINDS = new Set(Object.values(EXPLAINING_KINDS).flat())

const getRouteKey = ({ method, route, operation }: WorkName) => JSON.stringify([method, route, operation])

export const mergeCharges = (charges: Charge[]): Charge[] =>
  rankBy(charges, (charge) => `${charge.fingerprint} ${getRouteKey(charge)}`)

/** Distributes a finding's time to the routes that used a resource, or else to its one culprit. */
export function getCharges(finding: Finding): Charge[] {
  const { kind, cause, origin, library, routes, fingerprint, durationMs, advice } = finding
  // Suspended time is left out of every alert, so it explains none.
  if (!ALL_KINDS.has(kind) || cause === 'suspended') return []
  const problem = { kind, ...(cause && { cause }), fingerprint, advice }
  if (routes?.length) return routes.map(({ share, ...name }) => ({ ...problem, ...name, ms: durationMs * share }))
  const location = { ...(origin && { origin }), ...(library && { library }) }
  return [{ ...problem, ...getAttributedWork(finding), ...location, ms: durationMs }]
}

/** A route's hottest function or library. */
function locateRoute(routes: RouteSummary[], name: WorkName): Pick<Charge, 'origin' | 'library' | 'advice'> {
  const { hotspots = [] } = routes.find((route) => getRouteKey(route) === getRouteKey(name)) ?? {}
  const { origin, library } = hotspots.find((hotspot) => hotspot.origin ?? hotspot.library) ?? {}
  const location = { ...(origin && { origin }), ...(library && { library }) }
  return { ...location, advice: getAdvice({ kind: 'saturation', ...location }) }
}

/** The routes' loop time, without what `charges` already has. */
function getLoopTimeCharges(routes: RouteSummary[], charges: Charge[]): Charge[] {
  const chargedMs = new Map(rankBy(charges, getRouteKey).map((charge) => [getRouteKey(charge), charge.ms]))
  return routes.map(({ count: _count, hotspots: _hotspots, loopMs, ...name }) => ({
    ...name,
    ms: loopMs - (chargedMs.get(getRouteKey(name)) ?? 0)
  }))
}

/** The few that cost an alert's window the most time, largest first, and its collections if they took a large share. */
export function rankCulprits(name: AlertName, evidence: AlertEvidence): Pick<Alert, 'culprits' | 'gc'> {
  const { routes, busyMs, lagMs, gc } = evidence
  const charges = mergeCharges(evidence.charges.filter(({ kind }) => kind && EXPLAINING_KINDS[name].includes(kind)))
  const isStarved = sumMs(charges.filter(({ kind }) => kind === 'pause')) > busyMs * STARVED_SHARE
  const isAboutLoad = name === 'utilization' || name === 'lag'
  // Starvation slows collections and other work alike, so their share shows the app's own load all the same.
  const hasGcPressure = isAboutLoad && isGcHeavy(gc, busyMs)
  // Utilization consists of loop time. Lag is attributed to it only when the findings do not explain that.
  const usesLoopTime =
    isAboutLoad && (!isStarved || hasGcPressure) && (name === 'utilization' || sumMs(charges) < lagMs / 2)
  const culprits = [...charges, ...(usesLoopTime ? getLoopTimeCharges(routes, charges) : [])]
    .filter(({ ms }) => ms > (usesLoopTime ? busyMs : sumMs(charges)) * MIN_SHARE)
    .sort((a, b) => b.ms - a.ms)
    .slice(0, MAX_CULPRITS)
    .map(({ ms, ...culprit }) => {
      // A finding of many callbacks has the stacks of all its routes together.
      const isSpread = (culprit.kind ?? 'saturation') === 'saturation' || culprit.cause === 'burst'
      return { ...culprit, ...(isSpread && locateRoute(routes, culprit)), totalMs: round(ms) }
    })
  return {
    culprits,
    ...(hasGcPressure && { gc: { ...gc, share: round(Math.min(1, gc.totalMs / busyMs), 3), advice: GC_ADVICE } })
  }
}
