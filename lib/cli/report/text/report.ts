import { formatLibrary, pluralize } from '../../../model/format'
import {
  formatAlertValue,
  formatCause,
  formatCulprit,
  formatDuration,
  formatOrigin,
  formatPacedWork,
  formatPoolCounts,
  formatRouteShares,
  formatSource,
  formatTime
} from '../../format'
import { alignColumns, type Line } from '../../terminal'
import {
  formatAlertDuration,
  formatCoverage,
  formatEmptyTitle,
  formatHealth,
  formatLoopUsage,
  formatPacingDuration,
  formatPacingOutcome,
  formatScope,
  formatTotal,
  getRoutesTitle
} from '../labels'
import { type AlertEpisode, GROUPS, type PacingEpisode, type Problem, type Report } from '../model'
import { renderComparison } from './comparison'
import { type Field, MAX_ROWS, renderFields, renderHeading, renderLabel, renderOmittedCount } from './layout'
import { renderLoop } from './loop'

export function renderReport(report: Report): Line[] {
  const { loop, comparison, alerts, pacing } = report
  const scope = formatScope(report)
  return [
    renderTitle(report),
    ...(loop ? [[formatLoopUsage(loop)]] : []),
    ...(scope ? [[['dim', scope]] satisfies Line] : []),
    ...renderFixFirst(report),
    ...(comparison ? renderComparison(comparison) : []),
    ...renderGroups(report),
    ...(loop ? renderLoop(loop) : []),
    ...renderEpisodes('Alerts', alerts, renderAlert),
    ...renderEpisodes('Pacing', pacing, renderPacing)
  ]
}

function renderTitle(report: Report): Line {
  const { problems, findings, stalledMs, delayedRequests } = report
  if (problems.length === 0) return [['bold', `${formatEmptyTitle(report)}.`], ` ${formatHealth(report)}`]
  const counts = `${pluralize(problems.length, 'problem')} in ${pluralize(findings, 'finding')}.`
  const stalls = ` The loop stalled for ${formatDuration(stalledMs)} and delayed ${pluralize(delayedRequests, 'request')}.`
  return [['bold', counts], stalledMs > 0 ? stalls : '']
}

function renderFixFirst({ fixFirst, problems }: Report): Line[] {
  if (fixFirst === undefined) return []
  const { rank, subject, origin, library, advice } = fixFirst
  const problem = problems.find((candidate) => candidate.rank === rank)
  const cause = problem ? formatCause(problem) : 'busy loop'
  return [
    [],
    [['bold', `Fix first: ${subject}`], '  ', ['yellow', cause], ['dim', problem ? `  (problem ${rank})` : '']],
    ...renderFields([
      ['line', origin && formatOrigin(origin)],
      ['library', library && formatLibrary(library)],
      ['fix', advice]
    ])
  ]
}

function renderGroups({ problems }: Report): Line[] {
  return GROUPS.flatMap(({ name, title, ranking }) => {
    const members = problems.filter(({ group }) => group === name)
    if (members.length === 0) return []
    return [
      ...renderHeading(title, ranking),
      ...members.slice(0, MAX_ROWS).flatMap(renderProblem),
      ...renderOmittedCount(members.length)
    ]
  })
}

function renderProblem(problem: Problem): Line[] {
  const { rank, subject, request, origin, library, routes, pool, worstMs, examples } = problem
  const { requestId, traceId } = examples[0] ?? {}
  const figures = [
    pluralize(problem.count, 'time'),
    ...(worstMs === undefined ? [] : [`worst ${formatDuration(worstMs)}`]),
    `${pluralize(problem.delayedRequests, 'request')} delayed`
  ]
  const phase = request?.phase ? ` (${request.phase})` : ''
  return [
    [],
    [`${rank}.`.padStart(4), ' ', ['bold', subject], ['dim', phase], '  ', ['yellow', formatCause(problem)]],
    [renderLabel('total'), ['red', formatTotal(problem)], ` · ${figures.join(' · ')}`],
    ...renderFields([
      ['line', origin && formatOrigin(origin)],
      ['library', library && formatLibrary(library)],
      [getRoutesTitle(problem).toLowerCase(), routes && formatRouteShares(routes) + formatCoverage(problem)],
      ['pool', pool && `${pool.name}: ${formatPoolCounts(pool)}`],
      ['example', requestId && `request ${requestId}${traceId ? `, trace ${traceId}` : ''}`],
      ...problem.notes.map((note): Field => ['note', note]),
      ['fix', problem.advice]
    ])
  ]
}

function renderEpisodes<Episode>(title: string, episodes: Episode[], renderRow: (episode: Episode) => Line): Line[] {
  if (episodes.length === 0) return []
  const rows = alignColumns('llrll', episodes.slice(-MAX_ROWS).map(renderRow))
  return [...renderHeading(title, 'latest last'), [], ...rows, ...renderOmittedCount(episodes.length)]
}

const renderAlert = (alert: AlertEpisode): Line => [
  ['dim', formatTime(alert.since)],
  ['yellow', alert.name],
  formatAlertDuration(alert),
  formatAlertValue(alert),
  alert.culprits.slice(0, 1).map(formatCulprit).join()
]

const renderPacing = (pacing: PacingEpisode): Line => [
  ['dim', formatTime(pacing.since)],
  ['yellow', formatPacedWork(pacing)],
  formatPacingDuration(pacing),
  formatPacingOutcome(pacing),
  formatSource(pacing)
]
