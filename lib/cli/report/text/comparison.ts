import { formatLibrary } from '../../../model/format'
import { formatCause, formatOrigin } from '../../format'
import { alignColumns, type Line, type Span, type Style } from '../../terminal'
import {
  formatChangeCounts,
  formatCode,
  formatPeriods,
  formatRate,
  formatRouteChangeCounts,
  formatRouteCost,
  formatRouteDifference,
  formatUncertainty,
  listChanges,
  type StatusLabel
} from '../labels'
import type { Change, Comparison, RouteChange } from '../model'
import { MAX_ROWS, renderFields, renderOmittedCount } from './layout'

const STATUS_STYLES: Record<StatusLabel | RouteChange['status'], Style> = {
  new: 'red',
  worse: 'red',
  better: 'green',
  fixed: 'green',
  'perhaps fixed': 'cyan',
  inconclusive: 'yellow',
  same: 'dim',
  unmatched: 'dim'
}

const renderStatus = (status: keyof typeof STATUS_STYLES): Span => [STATUS_STYLES[status], status]

function renderChange(comparison: Comparison, status: StatusLabel, change: Change): Line[] {
  const { subject, origin, library, before, after } = change
  return [
    [],
    ['  ', renderStatus(status), '  ', ['bold', subject], '  ', ['yellow', formatCause(change)]],
    ...renderFields([
      ['line', origin && formatOrigin(origin)],
      ['library', library && formatLibrary(library)],
      ['before', before && formatRate(comparison, change, before)],
      ['after', after && formatRate(comparison, change, after)],
      ['note', formatUncertainty(change)]
    ])
  ]
}

function renderRouteChanges(changes: RouteChange[]): Line[] {
  const rows = changes.slice(0, MAX_ROWS).map((change): Span[] => {
    const { status, subject, before, after, hotspots } = change
    return [
      renderStatus(status),
      ['bold', subject],
      formatRouteCost(change, before),
      '→',
      formatRouteCost(change, after),
      formatRouteDifference(change),
      status === 'worse' && hotspots[0] ? formatCode(hotspots[0]) : ''
    ]
  })
  return [
    [],
    [['bold', 'Loop time per request: '], `${formatRouteChangeCounts(changes)}.`],
    [],
    ...alignColumns('lllllrl', rows),
    ...renderOmittedCount(changes.length)
  ]
}

export function renderComparison(comparison: Comparison): Line[] {
  const changes = listChanges(comparison).filter(({ status }) => status !== 'same')
  const changeLines = [...Map.groupBy(changes, ({ status }) => status)].flatMap(([status, rows]) => [
    ...rows.slice(0, MAX_ROWS).flatMap(({ change }) => renderChange(comparison, status, change)),
    ...renderOmittedCount(rows.length)
  ])
  return [
    [],
    [['bold', 'Against the earlier log: '], `${formatChangeCounts(comparison)}.`],
    [['dim', formatPeriods(comparison)]],
    ...changeLines,
    ...(comparison.routes?.length ? renderRouteChanges(comparison.routes) : [])
  ]
}
