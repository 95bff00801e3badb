// Formatters that the terminal and the page share. They must not import Node modules.
import type { Alert, AlertCulprit } from '../model/alert'
import { CAUSES } from '../model/causes'
import {
  type Finding,
  type Frame,
  getAttributedWork,
  type Kind,
  type Origin,
  type PoolCounts,
  type Repeats,
  type RouteShare
} from '../model/finding'
import { formatCount, formatLibrary, formatMs, formatWork } from '../model/format'
import type { Pacing } from '../model/protect'

export const formatShare = (share: number) => `${Math.round(share * 100)}%`

export const formatMegabytes = (bytes: number) => `${formatCount(bytes / 1e6)} MB`

/** Totals run to hours, so from a second on this takes larger units than a log line does. */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return formatMs(ms)
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`
  const seconds = Math.round(ms / 1000)
  if (seconds < 3600) return formatTwoUnits(seconds, 'min', 's')
  return formatTwoUnits(Math.round(seconds / 60), 'h', 'min')
}

function formatTwoUnits(amount: number, large: string, small: string): string {
  return `${formatCount(Math.floor(amount / 60))} ${large}${amount % 60 ? ` ${amount % 60} ${small}` : ''}`
}

/** Always UTC: the logs of a fleet have no one zone, and a report must read the same for everyone. */
export const formatTime = (time: number) => new Date(time).toISOString().slice(0, 19).replace('T', ' ')

export const formatClock = (time: number) => formatTime(time).slice(11)

export function formatPeriod(from: number, to: number): string {
  if (formatTime(from) === formatTime(to)) return `${formatTime(from)} UTC`
  const sameDay = formatTime(from).slice(0, 10) === formatTime(to).slice(0, 10)
  return `${formatTime(from)} to ${sameDay ? formatClock(to) : formatTime(to)} UTC`
}

export const formatRouteShares = (routes: RouteShare[]) =>
  routes.map((route) => `${formatWork(route)} ${formatShare(route.share)}`).join(', ')

/** Returns a dependency's path from its package name on, and the base name of any other file. */
export const shortenPath = (file: string) => file.replace(/^(?:.*node_modules[\\/]|(?!node:).*[\\/])/, '')

export const formatLocation = ({ file, line }: Frame) => (line > 0 ? `${file}:${line}` : file)

export const formatFrame = (frame: Frame) => `${frame.function} (${formatLocation(frame)})`

export const formatOrigin = (origin: Origin) => `${origin.approximate ? 'at or below ' : ''}${formatFrame(origin)}`

/** A finding's origin, library and routes, on one line. */
export const formatSource = ({ origin, library, routes }: Pick<Finding, 'origin' | 'library' | 'routes'>) =>
  [
    origin && `${origin.approximate ? '' : 'at '}${formatOrigin(origin)}`,
    library && `in ${formatLibrary(library)}`,
    routes?.length && formatRouteShares(routes.slice(0, 3))
  ]
    .filter(Boolean)
    .join(', ')

export const formatPoolCounts = ({ used, limit, idle, waiting }: PoolCounts) =>
  `${used}${limit === undefined ? '' : ` of ${limit}`} in use, ${idle} idle, ${waiting} waiting`

export function formatCause({ kind, cause, call }: Pick<Finding, 'kind' | 'cause' | 'call'>): string {
  // A later release may log a cause that is not in `CAUSES`.
  const detail = call ?? (cause && Object.hasOwn(CAUSES, cause) ? CAUSES[cause].description : cause)
  return detail ? `${kind}: ${detail}` : kind
}

const SUBJECTS: Partial<Record<Kind, string>> = {
  'pool-starvation': 'A connection pool',
  'threadpool-starvation': 'Thread pool',
  saturation: 'Event loop',
  pause: 'Whole process'
}

/** The route or job that a finding is attributed to, or else the affected resource. */
export function formatSubject(
  finding: Pick<Finding, 'kind' | 'cause' | 'pool'> & Pick<Repeats, 'request' | 'operation'>
): string {
  const { kind, cause, request, operation, pool } = finding
  if (request?.uncertain) return 'Unknown request'
  if (request || operation !== undefined) return formatWork(getAttributedWork(finding))
  if (pool) return `Pool ${pool.name}`
  if (cause === 'burst') return 'Many requests'
  return SUBJECTS[kind] ?? (cause === 'gc' ? 'Whole process' : 'Background work')
}

export function formatAlertValue({ name, value, threshold }: Pick<Alert, 'name' | 'value' | 'threshold'>): string {
  const format = name === 'utilization' || name === 'blocked' ? formatShare : formatDuration
  return `${format(value)}, threshold ${format(threshold)}`
}

export function formatCulprit(culprit: AlertCulprit): string {
  const { method, operation, origin, library, kind } = culprit
  const subject = method === undefined && operation === undefined ? (kind ?? 'background work') : formatWork(culprit)
  const code = [origin?.function, library && formatLibrary(library)].filter(Boolean).join(', ')
  return code ? `${subject} in ${code}` : subject
}

export const formatPacedWork = (pacing: Pick<Pacing, 'method' | 'route' | 'operation' | 'dryRun'>) =>
  `${formatWork(pacing)}${pacing.dryRun ? ' (dry run)' : ''}`

export const formatPacingCounts = (counts: Pick<Pacing, 'held' | 'rejected' | 'abandoned' | 'longestWaitMs'>) =>
  [
    `${formatCount(counts.held)} held for up to ${formatDuration(counts.longestWaitMs)}`,
    `${formatCount(counts.rejected)} rejected`,
    ...(counts.abandoned > 0 ? [`${formatCount(counts.abandoned)} abandoned`] : [])
  ].join(', ')
