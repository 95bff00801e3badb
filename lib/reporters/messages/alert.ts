import type { Alert, AlertCulprit, AlertName } from '../../model/alert'
import { formatMs, formatPercent, formatWork } from '../../model/format'
import { formatGcShare, formatLocation } from './finding'

const MEASURES: Record<AlertName, [subject: string, format: (value: number) => string]> = {
  lag: ['p99 event-loop lag', formatMs],
  utilization: ['event-loop utilization', formatPercent],
  blocked: ['the share of time in blocks', formatPercent],
  threadpool: ['the wait for the libuv thread pool', formatMs],
  pool: ['the wait for a pool', formatMs]
}

function formatCulprit(culprit: AlertCulprit): string {
  const { method, operation, kind, cause, totalMs } = culprit
  const unowned =
    kind === 'pause' ? 'CPU starvation' : cause === 'gc' ? 'garbage collection' : 'work outside any request'
  const subject = (method ?? operation) === undefined ? unowned : formatWork(culprit)
  return `${subject}${formatLocation(culprit)} (${kind ?? 'loop time'}, ${formatMs(totalMs)})`
}

/** A self-contained message. */
export function formatAlertMessage(alert: Alert, isDisabled = false): string {
  const { name, state, time, since, value, threshold, culprits, gc } = alert
  const [subject, format] = MEASURES[name]
  if (isDisabled) return `Alert "${name}" was turned off after firing for ${formatMs(time - since)}.`
  if (state === 'resolved')
    return `Alert "${name}" resolved after ${formatMs(time - since)}: ${subject} is down to ${format(value)}.`
  return [
    `Alert "${name}" is firing: ${subject} stays at ${format(value)}, over ${format(threshold)}.`,
    culprits.length > 0 && `Most time went to ${culprits.map(formatCulprit).join('; ')}.`,
    // A block's advice holds whatever the collections took.
    (gc === undefined || culprits[0]?.kind === 'block') && culprits[0]?.advice,
    gc && `${formatGcShare('the busy time', gc, gc.totalMs / gc.share)} ${gc.advice}`
  ]
    .filter(Boolean)
    .join(' ')
}
