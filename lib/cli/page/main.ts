import 'uplot/dist/uPlot.min.css'
import './page.css'
import {
  formatChangeCounts,
  formatEmptyTitle,
  formatHealth,
  formatLoopUsage,
  formatRouteChangeCounts,
  formatScope
} from '../report/labels'
import type { PageData } from '../report/model'
import { renderComparison } from './comparison-table'
import { type Child, createElement } from './dom'
import { renderAlertTable, renderPacingTable } from './episode-tables'
import { startNavigation } from './navigation'
import { renderFixFirst, renderTotals } from './overview'
import { renderProblemGroups } from './problem-table'
import { renderRouteTable } from './route-table'
import { renderThemeButton } from './theme'
import { renderTimeline } from './timeline'
import { tooltip } from './tooltip'

function renderHeader(report: PageData): HTMLElement {
  const { fixFirst, problems, loop, comparison } = report
  const renderVerdict = (text: string) => createElement('p', { class: 'verdict' }, text)
  return createElement(
    'header',
    {},
    createElement('p', { class: 'product' }, 'fastify-loopwatch'),
    createElement('h1', {}, fixFirst ? 'What to fix first' : formatEmptyTitle(report)),
    createElement('p', { class: 'scope' }, formatScope(report)),
    problems.length === 0 && createElement('p', {}, loop ? formatLoopUsage(loop) : formatHealth(report)),
    comparison && renderVerdict(`Against the earlier log: ${formatChangeCounts(comparison)}.`),
    comparison?.routes && renderVerdict(`Loop time per request: ${formatRouteChangeCounts(comparison.routes)}.`),
    renderThemeButton()
  )
}

function renderBody(report: PageData): Child[] {
  const { fixFirst, period, comparison, loop } = report
  const groups = renderProblemGroups(report)
  const routes = loop && loop.routes.length > 0 && renderRouteTable(loop, report.omittedRoutes)
  return [
    fixFirst && renderFixFirst(fixFirst, report),
    ...report.warnings.map((warning) => createElement('p', { class: 'warning' }, warning)),
    period && renderTotals(report),
    ...(comparison ? renderComparison(report, comparison) : []),
    period && renderTimeline(report),
    ...(fixFirst?.kind === 'busy-loop' ? [routes, ...groups] : [...groups, routes]),
    renderAlertTable(report),
    renderPacingTable(report)
  ]
}

const report: PageData = JSON.parse(document.getElementById('report')?.textContent ?? '')
document.body.append(createElement('main', {}, renderHeader(report), ...renderBody(report)), tooltip)
startNavigation()
