import { getActivity, getCallbackType } from '../../analysis/activity'
import { CAUSES } from '../../model/causes'
import { type Finding, type GcTotals, getAttributedWork, type Origin, type Repeats } from '../../model/finding'
import { formatLibrary, formatMs, formatPercent, formatWork, pluralize } from '../../model/format'
import { getRelativePath } from '../../model/paths'

const MAX_ROUTE_SHARES = 3

export const formatFrame = ({ function: name, file, line }: Origin): string =>
  `${name} (${getRelativePath(process.cwd(), file)}${line > 0 ? `:${line}` : ''})`

/** Begins with a space, or is empty. */
export function formatLocation({ origin, library }: Pick<Finding, 'origin' | 'library'>): string {
  const libraryText = library ? ` in ${formatLibrary(library)}` : ''
  if (origin === undefined) return libraryText
  if (origin.approximate) return `${libraryText && `${libraryText},`} at or below ${formatFrame(origin)} (approximate)`
  return library ? `${libraryText}, called from ${formatFrame(origin)}` : ` in ${formatFrame(origin)}`
}

const capitalizeText = (text: string) => text.charAt(0).toUpperCase() + text.slice(1)

/** Names work that has no request or job by its activity, or else by the callback that ran it. */
function formatBackgroundWork(finding: Finding): string {
  const callbackType = getCallbackType(finding)
  return getActivity(finding) ?? (callbackType ? `A ${callbackType}` : 'Work outside any known request')
}

function formatSubject(finding: Finding): string {
  const { request, operation } = finding
  if (request?.uncertain) return 'Work'
  if (request) return `${formatWork({ ...request, operation })} (${request.id}, ${request.phase})`
  return operation === undefined ? formatBackgroundWork(finding) : capitalizeText(formatWork({ operation }))
}

/** Begins with a semicolon, or is empty. */
function formatRouteShares(label: string, { routes = [] }: Finding): string {
  const shares = routes
    .slice(0, MAX_ROUTE_SHARES)
    .map((route) => `${formatWork(route)} ${Math.round(route.share * 100)}%`)
  return shares.length > 0 ? `; ${label}: ${shares.join(', ')}` : ''
}

function formatEvent(finding: Finding): string {
  const { kind, cause, call, request, pool, threadPool, opened } = finding
  const subject = formatSubject(finding)
  const location = formatLocation(finding)
  const duration = formatMs(finding.durationMs)
  const causeText = cause ? `${CAUSES[cause].description}${call ? ` (${call})` : ''}${location}` : ''
  const poolName = `pool "${pool?.name}"${pool?.limit === undefined ? '' : ` (${pool.used} of ${pool.limit} in use)`}`
  switch (kind) {
    case 'block':
    case 'hang': {
      const predicate =
        kind === 'block'
          ? `blocked the event loop for ${duration}`
          : `has blocked the event loop for ${duration} so far`
      const hasNoOwner = cause === 'gc' || cause === 'burst' || request?.uncertain
      return hasNoOwner
        ? `${capitalizeText(causeText)} ${predicate}${formatRouteShares('loop time', finding)}`
        : `${subject} ${predicate}: ${causeText}`
    }
    case 'sync-io':
      return request?.uncertain
        ? `A call of ${call}${location} blocked the event loop for ${duration}`
        : `${subject} called ${call}${location}, which blocked the event loop for ${duration}`
    case 'pause':
      return `The event loop paused for ${duration}: ${causeText}`
    case 'saturation':
      return `The event loop was saturated by short callbacks for ${duration}${formatRouteShares('loop time', finding)}${location && `; hotspot${location}`}`
    case 'threadpool-starvation':
      return `Jobs waited ${duration} for the libuv thread pool${threadPool ? ` (${pluralize(threadPool.size, 'thread')})` : ''}${formatRouteShares('pool usage', finding)}`
    case 'pool-starvation':
      return finding.deadlock
        ? `${subject} waited ${duration} for ${poolName}${location} while holding one of its connections, which is a self-deadlock${formatRouteShares('holders', finding)}`
        : `Requests waited ${duration} for ${poolName}${formatRouteShares('holders', finding)}`
    case 'pool-leak':
      return finding.returned
        ? `${subject} released a connection of ${poolName} after ${duration}${location && `, acquired${location}`}`
        : `${subject} has held a connection of ${poolName} for ${duration}${location && `, acquired${location}`}`
    case 'socket-churn':
      return `${subject} repeatedly opens new connections to one origin${location}${opened ? `: ${opened} in ${duration}` : ''}`
  }
}

export const formatGcShare = (subject: string, { count, totalMs }: GcTotals, ms: number): string =>
  `Of ${subject}, ${formatPercent(Math.min(1, totalMs / ms))} was garbage collection, in ${pluralize(count, 'short pause')}.`

/** A self-contained log message: the event, its effect and the advice. */
export function formatFindingMessage(finding: Finding): string {
  const { kind, request, operation, delayedRequests, durationMs, gc, advice } = finding
  const gcText = gc ? ` ${formatGcShare('that time', gc, durationMs)}` : ''
  const contextText = request?.uncertain
    ? ` It ran in the async context of ${formatWork({ ...request, operation })} (${request.id}), but may belong to another request.`
    : ''
  const delayText =
    delayedRequests > 0 && kind !== 'sync-io'
      ? ` It delayed ${pluralize(delayedRequests, request ? 'other request' : 'request')}.`
      : ''
  return `${formatEvent(finding)}.${gcText}${contextText}${delayText} ${advice}`
}

export function formatRepeatsMessage(repeats: Repeats): string {
  const { kind, count, totalMs, maxMs } = repeats
  const work = getAttributedWork(repeats)
  const subject = `${Object.keys(work).length > 0 ? ` of ${formatWork(work)}` : ''}${formatLocation(repeats)}`
  return `Suppressed ${pluralize(count, `more ${kind} finding`)}${subject}: total ${formatMs(totalMs)}, maximum ${formatMs(maxMs)}.`
}
