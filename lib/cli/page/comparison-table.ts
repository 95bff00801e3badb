import { formatCount } from '../../model/format'
import {
  formatCode,
  formatPeriods,
  formatRate,
  formatRouteChangeCounts,
  formatRouteCost,
  formatRouteDifference,
  formatUncertainty,
  listChanges
} from '../report/labels'
import type { Comparison, PageData, RouteChange } from '../report/model'
import { type Child, type Column, createElement, renderSection, renderTable } from './dom'
import { renderLink } from './navigation'
import { renderCause, renderOrigin } from './problem-parts'
import { getTargetId } from './problem-table'

const MAX_ROWS = 200

type Row = ReturnType<typeof listChanges>[number]

const renderStatus = ({ status }: { status: string }) =>
  createElement('span', { class: 'status', 'data-status': status }, status)

function renderProblemTitle(report: PageData, { change }: Row): Child[] {
  const { rank, subject } = change
  const uncertainty = formatUncertainty(change)
  const name =
    rank === undefined
      ? createElement('b', {}, subject)
      : renderLink(getTargetId(report, rank), { class: 'link' }, subject)
  return [
    name,
    ' ',
    renderCause(change),
    renderOrigin(change),
    uncertainty && createElement('p', { class: 'aside' }, uncertainty)
  ]
}

const renderRouteTitle = ({ subject, status, hotspots: [hotspot] }: RouteChange): Child[] => [
  createElement('b', {}, subject),
  status === 'worse' && hotspot && createElement('code', { class: 'where' }, formatCode(hotspot))
]

const ROUTE_COLUMNS: Column<RouteChange>[] = [
  { title: 'Change', class: 'short', cell: renderStatus },
  { title: 'Route', class: 'subject', cell: renderRouteTitle },
  { title: 'Before', class: 'short', cell: (change) => formatRouteCost(change, change.before) },
  { title: 'After', class: 'short', cell: (change) => formatRouteCost(change, change.after) },
  { title: 'Difference', class: 'short', cell: formatRouteDifference }
]

function renderChanges<Change>(
  title: string,
  subtitle: string,
  columns: Column<Change>[],
  rows: Change[]
): HTMLElement {
  const omittedCount = rows.length - MAX_ROWS
  return renderSection(
    title,
    subtitle,
    rows.length > 0 && createElement('div', { class: 'card changes' }, renderTable(columns, rows.slice(0, MAX_ROWS))),
    omittedCount > 0 &&
      createElement('p', { class: 'more' }, `And ${formatCount(omittedCount)} more, which --json lists.`)
  )
}

export function renderComparison(report: PageData, comparison: Comparison): Child[] {
  const { routes } = comparison
  const columns: Column<Row>[] = [
    { title: 'Change', class: 'short', cell: renderStatus },
    { title: 'Problem', class: 'subject', cell: (row) => renderProblemTitle(report, row) },
    { title: 'Before', class: 'rate', cell: ({ change }) => formatRate(comparison, change, change.before) },
    { title: 'After', class: 'rate', cell: ({ change }) => formatRate(comparison, change, change.after) }
  ]
  return [
    renderChanges('Against the earlier log', formatPeriods(comparison), columns, listChanges(comparison)),
    routes && renderChanges('Loop time per request', formatRouteChangeCounts(routes), ROUTE_COLUMNS, routes)
  ]
}
