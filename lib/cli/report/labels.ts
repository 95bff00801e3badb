// The report's sentences and labels, which the terminal and the page share.
import { formatCount, formatLibrary, pluralize } from '../../model/format'
import type { CodeHotspot } from '../../model/summary'
import { formatDuration, formatOrigin, formatPacingCounts, formatPeriod, formatShare, formatTime } from '../format'
import {
  type AlertEpisode,
  type Change,
  type Comparison,
  type LoopRoute,
  type LoopUsage,
  type PacingEpisode,
  type Problem,
  type ProblemRate,
  type Report,
  type RouteChange,
  type RouteCost,
  STATUSES,
  type Status,
  type Writer
} from './model'

export function formatScope({ period, processes, filter: { since, until, route } }: Report): string {
  return [
    period && formatPeriod(period.from, period.to),
    processes > 0 && pluralize(processes, 'process', 'processes'),
    route !== undefined && `only ${route}`,
    since !== undefined && `since ${formatTime(since)} UTC`,
    until !== undefined && `until ${formatTime(until)} UTC`
  ]
    .filter(Boolean)
    .join(' · ')
}

/** The title of a report with no findings. */
export function formatEmptyTitle({ loop, alerts, comparison, findingsUnreadable }: Report): string {
  if (loop?.busyMs) return 'The loop was busy'
  if (comparison?.routes?.some(({ status }) => status === 'worse')) return 'Loop time per request rose'
  if (findingsUnreadable) return 'No findings could be read'
  return alerts.length > 0 ? 'No findings, but an alert fired' : 'No findings'
}

/** For a report with no findings: the evidence that the plugin was running. */
export function formatHealth({ starts, warnings, loop }: Report): string {
  return starts > 0 && warnings.length === 0 && loop === undefined
    ? `The plugin was watching: the log shows ${pluralize(starts, 'start')}.`
    : ''
}

export function formatLoopUsage({ utilization, peak, busyMs, lag }: LoopUsage): string {
  const busyTime = busyMs > 0 ? `, and it was busy for ${formatDuration(busyMs)}` : ''
  return `Loop utilization was ${formatShare(utilization)} on average and ${formatShare(peak.utilization)} at its peak${busyTime}. The p99 lag reached ${formatDuration(lag.p99Ms)}.`
}

/** The top of a lag chart. The minimum keeps a lag of a few milliseconds from filling it. */
export const getLagScaleMs = ({ lag }: LoopUsage) => Math.max(20, lag.p99Ms)

export const formatGc = ({ gc, loopMs }: LoopUsage) =>
  `${formatDuration(gc.totalMs)} in ${pluralize(gc.count, 'collection')}, ${formatShare(Math.min(1, gc.totalMs / (loopMs || 1)))} of the loop time`

/** Keeps a third digit, so that 10.4 ms and 13.4 ms do not read as 10 and 13. */
export const formatCost = (ms: number) =>
  ms < 100 ? `${Number(ms.toPrecision(ms < 1 ? 2 : 3))} ms` : formatDuration(ms)

export const formatLoopShare = ({ share }: LoopRoute) => (share < 0.005 ? '<1%' : formatShare(share))

export const formatLoopTime = ({ loopMs, partial }: LoopRoute) => `${partial ? '≥ ' : ''}${formatDuration(loopMs)}`

export const PARTIAL_NOTE = '≥ marks a route that some summaries may count under "Other routes".'

export const getCountNoun = ({ method, operation }: Pick<LoopRoute, 'method' | 'operation'>) =>
  method === undefined && operation !== undefined ? 'run' : 'request'

export function formatCode({ origin, library, native }: Omit<CodeHotspot, 'ms'>): string {
  const parts = [
    origin && formatOrigin(origin),
    library && `${origin ? 'in ' : ''}${formatLibrary(library)}`,
    native && 'a native call'
  ]
  return parts.filter(Boolean).join(', ') || 'Node and Fastify'
}

export const formatTotal = ({ totalMs, estimated }: Problem) => `${estimated ? '≈ ' : ''}${formatDuration(totalMs)}`

/** The routes of a starved pool are those that held it, not those that waited. */
export const getRoutesTitle = ({ group }: Problem) => (group === 'wait' ? 'Holders' : 'Routes')

/** A repeats record may list no routes. */
export const formatCoverage = ({ routesMs = 0, totalMs }: Problem) =>
  routesMs < 0.9 * totalMs ? ` (known for ${formatDuration(routesMs)} of the time)` : ''

export function formatAlertDuration({ since, resolvedTime, lastSeenTime = since }: AlertEpisode): string {
  if (resolvedTime !== undefined) return formatDuration(resolvedTime - since)
  return lastSeenTime > since ? `not resolved after ${formatDuration(lastSeenTime - since)}` : 'not resolved'
}

export const formatPacingDuration = ({ since, end }: PacingEpisode) =>
  end ? formatDuration(end.time - since) : 'not ended'

export const formatPacingOutcome = ({ end }: PacingEpisode) => (end ? formatPacingCounts(end) : '')

export const formatWriter = ({ hostname, pid }: Writer) =>
  [hostname, pid === undefined ? '' : `pid ${pid}`].filter(Boolean).join(' ')

export type StatusLabel = Status | 'perhaps fixed' | 'inconclusive'

function getStatusLabel(status: Status, { uncertain }: Change): StatusLabel {
  if (!uncertain) return status
  return status === 'fixed' ? 'perhaps fixed' : 'inconclusive'
}

export const listChanges = (comparison: Comparison) =>
  STATUSES.flatMap((status) => comparison[status].map((change) => ({ status: getStatusLabel(status, change), change })))

/** The statuses in `optional` are omitted if their count is 0. */
function formatStatusCounts(rows: { status: string }[], statuses: string[], optional: string[]): string {
  return statuses
    .map((status) => ({ status, count: rows.filter((row) => row.status === status).length }))
    .filter(({ status, count }) => count > 0 || !optional.includes(status))
    .map(({ status, count }) => `${formatCount(count)} ${status === 'same' ? 'about the same' : status}`)
    .join(', ')
}

export const formatChangeCounts = (comparison: Comparison) =>
  formatStatusCounts(
    listChanges(comparison),
    ['fixed', 'perhaps fixed', 'new', 'worse', 'better', 'inconclusive', 'same'],
    ['perhaps fixed', 'inconclusive']
  )

export const formatRouteChangeCounts = (changes: RouteChange[]) =>
  formatStatusCounts(changes, ['worse', 'better', 'inconclusive', 'same', 'unmatched'], ['inconclusive', 'unmatched'])

export const formatRouteCost = (change: RouteChange, cost: RouteCost | undefined) =>
  cost ? `${formatCost(cost.msPerRequest)} (${pluralize(cost.count, getCountNoun(change))})` : 'not listed'

export function formatRouteDifference({ before, after }: RouteChange): string {
  if (!before?.msPerRequest || !after) return ''
  const difference = after.msPerRequest / before.msPerRequest - 1
  return `${difference < 0 ? '−' : '+'}${formatShare(Math.abs(difference))}`
}

const getPeriodMs = ({ period }: Comparison['before']) => (period ? period.to - period.from : 0)

export function formatPeriods(comparison: Comparison): string {
  const formatSide = (side: Comparison['before']) =>
    getPeriodMs(side) > 0
      ? `stalled for ${formatDuration(side.stalledMs)} in ${formatDuration(getPeriodMs(side))}`
      : 'no known period'
  return `Before: ${formatSide(comparison.before)}. After: ${formatSide(comparison.after)}.`
}

/** The rate is in the unit that the verdict used. For time, that is a minute unless both logs cover an hour. */
function getRate({ before, after }: Comparison, change: Change, rate: ProblemRate): { value: number; unit: string } {
  const byCount = change.group === 'waste'
  if (rate.requests) {
    const noun = getCountNoun({ method: change.request?.method, operation: change.operation })
    return { value: ((byCount ? rate.count : rate.totalMs) * 1000) / rate.requests, unit: pluralize(1000, noun) }
  }
  const perHour = byCount ? rate.countPerHour : rate.msPerHour
  const coversHour = Math.min(getPeriodMs(before), getPeriodMs(after)) >= 3_600_000
  return coversHour ? { value: perHour, unit: 'hour' } : { value: perHour / 60, unit: 'minute' }
}

export function formatRate(comparison: Comparison, change: Change, rate: ProblemRate | undefined): string {
  if (rate === undefined) return 'none'
  const { value, unit } = getRate(comparison, change, rate)
  return change.group === 'waste'
    ? `${Number(value.toPrecision(2))} per ${unit} (${formatCount(rate.count)} in all)`
    : `${formatDuration(value)} per ${unit} (${formatCount(rate.count)} × ${formatDuration(rate.totalMs / rate.count)})`
}

export function formatUncertainty({ uncertain, due }: Change): string | undefined {
  if (!uncertain) return undefined
  return due === undefined
    ? 'The rates differ, but the occurrences are too few or too brief to rule out chance.'
    : `The later log is too short to be sure: at its earlier rate, it was due ${due} ${due === 1 ? 'time' : 'times'}.`
}
