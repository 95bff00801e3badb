import { GC_ADVICE, isGcHeavy } from '../../analysis/gc-pressure'
import { formatMs, formatPercent, formatWork } from '../../model/format'
import { OTHER_ROUTES, type RouteSummary, type Summary } from '../../model/summary'
import { formatGcShare, formatLocation } from './finding'

const MAX_ROUTES = 3
/** A route with a smaller share of the busy time is not worth a mention. */
const MIN_SHARE = 0.05

function formatRoute(row: RouteSummary, busyMs: number): string {
  const { method, route, operation, count, loopMs, hotspots } = row
  const isNamed = (method ?? operation) !== undefined
  const subject = isNamed ? formatWork(row) : route === OTHER_ROUTES ? 'other routes' : 'background work'
  const cost = isNamed && count > 0 && `${formatMs(loopMs / count)} per ${method === undefined ? 'job' : 'request'}`
  const hotspot = hotspots.find(({ origin, library, native }) => origin ?? library ?? native)
  const location =
    hotspot &&
    `${formatPercent(hotspot.ms / loopMs)}${hotspot.native ? ' in a native call' : ''}${formatLocation(hotspot)}`
  const details = [cost, location].filter(Boolean).join(', ')
  return `${subject} ${formatPercent(loopMs / busyMs)}${details && ` (${details})`}`
}

export function formatSummaryMessage({ durationMs, utilization, lag, gc, routes }: Summary): string {
  const busyMs = durationMs * utilization
  const costliest = routes.filter(({ loopMs }) => loopMs > busyMs * MIN_SHARE).slice(0, MAX_ROUTES)
  return [
    `The event loop was ${formatPercent(utilization)} busy over ${formatMs(durationMs)}, with a p99 lag of ${formatMs(lag.p99Ms)}.`,
    costliest.length > 0 && `Loop time: ${costliest.map((row) => formatRoute(row, busyMs)).join('; ')}.`,
    utilization > 0.5 && isGcHeavy(gc, busyMs) && `${formatGcShare('the busy time', gc, busyMs)} ${GC_ADVICE}`
  ]
    .filter(Boolean)
    .join(' ')
}
