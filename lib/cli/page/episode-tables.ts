import { formatCount, pluralize } from '../../model/format'
import { formatAlertValue, formatCulprit, formatPacedWork, formatSource, formatTime } from '../format'
import { formatAlertDuration, formatPacingDuration, formatPacingOutcome, formatWriter } from '../report/labels'
import type { AlertEpisode, PacingEpisode, PageData } from '../report/model'
import { type Child, type Column, createElement, renderSection, renderTable } from './dom'
import { ALERTS_ID, registerTarget } from './navigation'

const renderCulprits = ({ culprits }: AlertEpisode): Child[] => [
  ...culprits.map((culprit) => createElement('div', {}, formatCulprit(culprit))),
  culprits[0]?.advice && createElement('div', { class: 'aside' }, culprits[0].advice)
]

const ALERT_COLUMNS: Column<AlertEpisode>[] = [
  { title: 'Fired (UTC)', class: 'short', cell: ({ since }) => formatTime(since) },
  { title: 'Alert', class: 'short', cell: ({ name }) => createElement('b', {}, name) },
  { title: 'Lasted', class: 'rate', cell: formatAlertDuration },
  { title: 'Value', class: 'short', cell: formatAlertValue },
  { title: 'Culprits', cell: renderCulprits },
  { title: 'Process', cell: formatWriter }
]

const PACING_COLUMNS: Column<PacingEpisode>[] = [
  { title: 'Started (UTC)', class: 'short', cell: ({ since }) => formatTime(since) },
  {
    title: 'Paced',
    cell: (pacing) => [createElement('b', {}, formatPacedWork(pacing)), createElement('div', {}, formatSource(pacing))]
  },
  { title: 'Lasted', class: 'short', cell: formatPacingDuration },
  { title: 'Outcome', cell: formatPacingOutcome },
  { title: 'Process', cell: formatWriter }
]

export function renderAlertTable({ alerts, omittedAlerts }: PageData): Child {
  if (alerts.length === 0) return undefined
  const omitted =
    omittedAlerts > 0 ? `; the timeline and --json also have ${pluralize(omittedAlerts, 'earlier alert')}` : ''
  const card = createElement('div', { class: 'card alerts', tabindex: '-1' }, renderTable(ALERT_COLUMNS, alerts))
  const section = renderSection('Alerts', `latest last${omitted}`, card)
  registerTarget(ALERTS_ID, { focusNode: card, scrollNode: section })
  return section
}

export function renderPacingTable({ pacing, omittedPacing }: PageData): Child {
  const omitted = omittedPacing > 0 ? `; --json also has ${formatCount(omittedPacing)} earlier` : ''
  const card = createElement('div', { class: 'card' }, renderTable(PACING_COLUMNS, pacing))
  return pacing.length > 0 && renderSection('Pacing', `latest last${omitted}`, card)
}
