import { pluralize } from '../../../model/format'
import { formatDuration, formatPeriod, formatShare, formatTime } from '../../format'
import { alignColumns, type Line } from '../../terminal'
import {
  formatCode,
  formatCost,
  formatGc,
  formatLoopShare,
  formatLoopTime,
  formatWriter,
  getCountNoun,
  getLagScaleMs,
  PARTIAL_NOTE
} from '../labels'
import type { LoopPoint, LoopRoute, LoopUsage } from '../model'
import { sortByCost } from '../ranking'
import { MAX_ROWS, renderFields, renderHeading, renderLabel, renderOmittedCount } from './layout'

const SPARKLINE_WIDTH = 48
const SPARKLINE_LEVELS = '▁▂▃▄▅▆▇█'
const MAX_HOTSPOTS = 3
const MAX_COSTLIEST_PER_REQUEST = 5

/** Each character is the maximum in its part of the period, and a space where there is no summary. */
function formatSparkline(
  { period, series }: LoopUsage,
  getValue: (point: LoopPoint) => number,
  maxValue: number
): string {
  const stepMs = (period.to - period.from) / SPARKLINE_WIDTH
  return Array.from({ length: SPARKLINE_WIDTH }, (_, index) => {
    const start = period.from + index * stepMs
    const values = series.filter(({ from, to }) => from < start + stepMs && to > start).map(getValue)
    if (values.length === 0) return ' '
    return SPARKLINE_LEVELS[Math.round((Math.max(...values) / (maxValue || 1)) * (SPARKLINE_LEVELS.length - 1))]
  }).join('')
}

function renderUsage(loop: LoopUsage): Line[] {
  const { period, peak, lag } = loop
  const peakTime = [formatPeriod(peak.from, peak.to), formatWriter(peak)].filter(Boolean).join(', ')
  const timeAxis =
    formatTime(period.from) + formatTime(period.to).padStart(SPARKLINE_WIDTH - formatTime(period.from).length)
  return [
    ...renderHeading('Event loop', `from ${pluralize(loop.summaries, 'summary', 'summaries')}`),
    [],
    ...alignColumns('lll', [
      [['dim', 'utilization'], ['cyan', formatSparkline(loop, (point) => point.peakUtilization, 1)], '0 to 100%'],
      [
        ['dim', 'p99 lag'],
        ['cyan', formatSparkline(loop, (point) => point.lagP99Ms, getLagScaleMs(loop))],
        `0 to ${formatDuration(getLagScaleMs(loop))}`
      ],
      ['', ['dim', timeAxis]]
    ]),
    ...alignColumns('ll', [
      [['dim', 'peak'], `${formatShare(peak.utilization)}, ${peakTime}`],
      [['dim', 'longest lag'], formatDuration(lag.maxMs)],
      [['dim', 'GC'], formatGc(loop)]
    ])
  ]
}

function renderRoute(route: LoopRoute): Line[] {
  const { subject, count, loopMs, msPerRequest, hotspots } = route
  const noun = getCountNoun(route)
  const figures = [
    `${formatLoopShare(route)} of the loop time`,
    count > 0 && pluralize(count, noun),
    msPerRequest !== undefined && `${formatCost(msPerRequest)} per ${noun}`
  ]
  return [
    [],
    ['     ', ['bold', subject]],
    [renderLabel('total'), ['red', formatLoopTime(route)], ` · ${figures.filter(Boolean).join(' · ')}`],
    ...renderFields(
      hotspots.slice(0, MAX_HOTSPOTS).map((hotspot) => [formatShare(hotspot.ms / (loopMs || 1)), formatCode(hotspot)])
    )
  ]
}

function renderCostRanking(routes: LoopRoute[]): Line[] {
  const rows = sortByCost(routes)
    .filter(({ msPerRequest }) => msPerRequest !== undefined)
    .slice(0, MAX_COSTLIEST_PER_REQUEST)
    .map(
      (route): Line => [
        ['red', formatCost(route.msPerRequest ?? 0)],
        ['bold', route.subject],
        pluralize(route.count, getCountNoun(route)),
        route.hotspots[0] ? formatCode(route.hotspots[0]) : ''
      ]
    )
  return rows.length > 1
    ? [...renderHeading('Routes', 'by loop time per request'), [], ...alignColumns('rlrl', rows)]
    : []
}

export function renderLoop(loop: LoopUsage): Line[] {
  const { routes } = loop
  const listedRoutes = routes.slice(0, MAX_ROWS)
  const note: Line[] = listedRoutes.some(({ partial }) => partial) ? [[], [['dim', `  ${PARTIAL_NOTE}`]]] : []
  return [
    ...renderUsage(loop),
    ...(routes.length > 0 ? renderHeading('Routes', 'by loop time') : []),
    ...listedRoutes.flatMap(renderRoute),
    ...note,
    ...renderOmittedCount(routes.length),
    ...renderCostRanking(routes)
  ]
}
