// The top of the page: what to fix first, and the totals.
import { formatCount, pluralize } from '../../model/format'
import { formatDuration, formatShare } from '../format'
import { formatCost, formatLoopTime, formatTotal, getCountNoun } from '../report/labels'
import type { FixFirst, PageData, Problem } from '../report/model'
import { findWorstStall } from '../report/ranking'
import { type Child, createElement, setStyles } from './dom'
import { getProblemId, ROUTES_ID, renderLink } from './navigation'
import { renderAdvice, renderCause, renderOrigin, renderRoutes } from './problem-parts'
import { getColorVariable } from './theme'

const getProblemFigures = (problem: Problem, { stalledMs }: PageData) => [
  formatTotal(problem),
  problem.stalledMs > 0 && `${formatShare(problem.stalledMs / stalledMs)} of all stalled time`,
  pluralize(problem.count, 'time'),
  `${pluralize(problem.delayedRequests, 'request')} delayed`
]

function getBusyLoopFigures({ subject }: FixFirst, { loop }: PageData) {
  const route = loop?.routes.find((candidate) => candidate.subject === subject)
  if (route === undefined) return []
  const { share, msPerRequest } = route
  return [
    formatLoopTime(route),
    `${formatShare(share)} of all loop time`,
    msPerRequest !== undefined && `${formatCost(msPerRequest)} per ${getCountNoun(route)}`
  ]
}

export function renderFixFirst(fixFirst: FixFirst, report: PageData): HTMLElement {
  const problem = report.problems.find(({ rank }) => rank === fixFirst.rank)
  const link = renderLink(problem ? getProblemId(problem.rank) : ROUTES_ID, { class: 'link' }, fixFirst.subject)
  const figures = problem ? getProblemFigures(problem, report) : getBusyLoopFigures(fixFirst, report)
  const card = createElement(
    'section',
    { class: 'card worst', 'aria-label': 'What to fix first' },
    createElement(
      'h2',
      {},
      link,
      problem ? renderCause(problem) : createElement('span', { class: 'tag' }, 'busy loop')
    ),
    renderOrigin(fixFirst),
    problem && renderRoutes(problem),
    renderAdvice(fixFirst),
    createElement('p', { class: 'figures' }, figures.filter(Boolean).join(' · '))
  )
  return setStyles(card, { '--color': `var(${problem ? getColorVariable(problem) : '--load'})` })
}

export function renderTotals(report: PageData): HTMLElement {
  const { loop, problems, worstStallMs } = report
  const worstStall = findWorstStall(problems, worstStallMs)
  const worstDuration = formatDuration(worstStallMs)
  const values: Record<string, Child> = {
    ...(loop && {
      'Peak utilization': formatShare(loop.peak.utilization),
      'Worst p99 lag': formatDuration(loop.lag.p99Ms)
    }),
    'Loop stalled': formatDuration(report.stalledMs),
    'Worst stall': worstStall
      ? renderLink(
          getProblemId(worstStall.rank),
          { class: 'link', 'aria-label': `Worst stall, ${worstDuration}` },
          worstDuration
        )
      : 'none',
    'Delayed by stalls': formatCount(report.delayedRequests),
    Findings: formatCount(report.findings),
    Alerts: formatCount(report.alerts.length + report.omittedAlerts)
  }
  const tiles = Object.entries(values).map(([name, value]) =>
    createElement('div', {}, createElement('dt', {}, name), createElement('dd', {}, value))
  )
  return createElement('dl', { class: 'card totals' }, ...tiles)
}
