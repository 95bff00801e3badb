import type { Alert } from '../../model/alert'
import type { GcTotals } from '../../model/finding'
import { formatCount, formatWork } from '../../model/format'
import type { Pacing } from '../../model/protect'
import { formatAlertValue, formatCulprit, formatDuration, formatPacingCounts, formatShare } from '../format'
import type { ServedSnapshot } from '../readers'
import { formatLocation } from './route-cost'

export interface Outage {
  forMs: number
  /** Absent while the first unanswered request is still open. */
  reason?: string
}

export interface View {
  showSnapshot(snapshot: ServedSnapshot): void
  showOutage(outage: Outage): void
}

export const formatOutage = ({ forMs, reason }: Outage) =>
  `No answer for ${formatDuration(forMs)}${reason ? `: ${reason}` : ''}`

export const formatFiringAlert = (alert: Alert) =>
  [formatAlertValue(alert), ...alert.culprits.slice(0, 1).map(formatCulprit)].join(' · ')

/** The location and advice of each culprit that has advice or a library, then the advice on garbage collection. */
export function formatAlertDetails({ culprits, gc }: Alert): string[] {
  const details = culprits
    .filter(({ advice, library }) => advice || library)
    .map((culprit) =>
      [`${formatWork(culprit)} ${formatLocation(culprit)}`.trim(), culprit.advice].filter(Boolean).join(': ')
    )
  return gc ? [...details, `GC took ${formatShare(gc.share)} of the busy time: ${gc.advice}`] : details
}

/** The share of `windowMs` spent in garbage collection, from 0 to 1. */
export const getGcShare = ({ totalMs }: GcTotals, windowMs: number) => Math.min(1, totalMs / Math.max(1, windowMs))

export const formatQueueState = (pacing: Pacing) =>
  `${formatCount(pacing.waiting)} waiting, ${formatPacingCounts(pacing)}`
