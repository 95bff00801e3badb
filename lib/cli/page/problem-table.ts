import { formatCount } from '../../model/format'
import { formatDuration, formatPeriod, formatPoolCounts, formatTime } from '../format'
import { formatTotal, formatWriter } from '../report/labels'
import { type Example, GROUPS, type Group, type PageData, type Problem } from '../report/model'
import { renderCopyButton } from './copy-button'
import {
  type Child,
  type Column,
  createElement,
  renderSection,
  renderTable,
  renderTableHead,
  renderTableRow,
  setStyles,
  toPercent
} from './dom'
import { renderFlameGraph } from './flame-graph'
import { getProblemId, registerTarget, toggleRow } from './navigation'
import { renderAdvice, renderCause, renderOrigin, renderRoutes } from './problem-parts'
import { getColorVariable } from './theme'

const SPARK_BARS = 40

/** When in the report's period the problem occurred. */
function renderSparkline({ timeline }: Problem): HTMLElement {
  const bucketsPerBar = Math.ceil(timeline.length / SPARK_BARS)
  const heights = Array.from({ length: Math.ceil(timeline.length / bucketsPerBar) }, (_, bar) =>
    Math.max(...timeline.slice(bar * bucketsPerBar, (bar + 1) * bucketsPerBar))
  )
  const peak = Math.max(...heights)
  const bars = heights.map((ms) =>
    setStyles(createElement('i', {}), { height: ms ? `max(3px, ${toPercent(ms / peak)})` : '0' })
  )
  return createElement('span', { class: 'spark', 'aria-hidden': 'true' }, ...bars)
}

function renderTitle(problem: Problem): Child[] {
  const button = createElement('button', { type: 'button', 'aria-expanded': 'false' }, problem.subject)
  return [button, renderCause(problem), renderOrigin(problem), renderRoutes(problem)]
}

const COLUMNS: Column<Problem>[] = [
  { title: 'Rank', class: 'rank', cell: ({ rank }) => createElement('span', {}, String(rank)) },
  { title: 'Problem', class: 'title', cell: renderTitle },
  { title: 'When', class: 'trend', cell: renderSparkline },
  { title: 'Total', class: 'number total', cell: formatTotal },
  { title: 'Count', class: 'number', cell: ({ count }) => formatCount(count) },
  { title: 'Worst', class: 'number', cell: ({ worstMs }) => (worstMs === undefined ? '–' : formatDuration(worstMs)) },
  { title: 'Delayed', class: 'number', cell: ({ delayedRequests }) => formatCount(delayedRequests) }
]

const renderId = (id: string | undefined) => id && renderCopyButton(id)

const EXAMPLE_COLUMNS: Column<Example>[] = [
  { title: 'Began (UTC)', cell: ({ time }) => formatTime(time) },
  { title: 'Lasted', cell: ({ durationMs }) => formatDuration(durationMs) },
  { title: 'Request', cell: ({ requestId }) => renderId(requestId) },
  { title: 'Trace', cell: ({ traceId }) => renderId(traceId) },
  { title: 'Process', cell: formatWriter }
]

function renderDetails(problem: Problem): HTMLElement {
  const { notes, flame, examples, request, pool } = problem
  const facts = Object.entries({
    Seen: formatPeriod(problem.firstTime, problem.lastTime),
    Phase: request?.phase,
    Pool: pool && `${pool.name}: ${formatPoolCounts(pool)}`,
    Fingerprint: renderCopyButton(problem.fingerprint)
  }).map(
    ([name, value]) =>
      !!value && createElement('div', {}, createElement('dt', {}, name), createElement('dd', {}, value))
  )
  const filledColumns = EXAMPLE_COLUMNS.filter((column) => examples.some((example) => column.cell(example)))
  const cell = createElement(
    'td',
    { colspan: String(COLUMNS.length) },
    renderAdvice(problem),
    ...notes.map((note) => createElement('p', { class: 'note' }, note)),
    createElement('dl', {}, ...facts),
    ...(flame ? [createElement('h3', {}, 'Where the time went'), renderFlameGraph(flame, problem.totalMs)] : []),
    ...(examples.length > 0 ? [createElement('h3', {}, 'Longest examples'), renderTable(filledColumns, examples)] : [])
  )
  return createElement('tr', { class: 'details' }, cell)
}

/** Details are rendered on first use, which keeps a page with hundreds of problems fast. */
function renderProblem(problem: Problem, isInitiallyExpanded: boolean): HTMLElement {
  const id = getProblemId(problem.rank)
  const summary = renderTableRow(COLUMNS, problem)
  const button = summary.querySelector('button') as HTMLButtonElement
  const body = createElement('tbody', { class: 'problem' }, summary)
  let details: HTMLElement | undefined
  const isExpanded = () => body.classList.contains('open')
  const setExpanded = (expanded: boolean) => {
    if (expanded === isExpanded()) return
    body.classList.toggle('open', expanded)
    button.ariaExpanded = String(expanded)
    if (expanded) body.append((details ??= renderDetails(problem)))
    else details?.remove()
  }
  summary.addEventListener('click', (event) => {
    // A click that ends a text selection, such as of a file name, must not toggle the row.
    const isSelecting = summary.contains(getSelection()?.anchorNode ?? null) && !getSelection()?.isCollapsed
    if (event.target === button || !isSelecting) toggleRow(id)
  })
  registerTarget(id, { focusNode: button, scrollNode: summary, row: { isExpanded, setExpanded } })
  setExpanded(isInitiallyExpanded)
  return setStyles(body, { '--color': `var(${getColorVariable(problem)})` })
}

export const getOmittedId = (group: Group) => `omitted-${group}`

/** A problem without a row on the page links to the note that counts the omitted rows of its group. */
export function getTargetId({ problems }: PageData, rank: number): string {
  if (problems.some((problem) => problem.rank === rank)) return getProblemId(rank)
  // Ranks ascend through the groups, so it is in the group of the nearest row above it.
  return getOmittedId(problems.findLast((problem) => problem.rank < rank)?.group ?? 'stall')
}

export function renderProblemGroups({ problems, omitted, fixFirst }: PageData): Child[] {
  return GROUPS.map(({ name, title, ranking }) => {
    const bodies = problems
      .filter(({ group }) => group === name)
      .map((problem) => renderProblem(problem, problem.rank === fixFirst?.rank))
    if (bodies.length === 0) return undefined
    const table = createElement('table', { class: 'problems' }, renderTableHead(COLUMNS), ...bodies)
    const { rows, totalMs } = omitted[name]
    const note = createElement(
      'p',
      { class: 'more', tabindex: '-1' },
      `And ${formatCount(rows)} more, ${formatDuration(totalMs)} in all, which --json lists.`
    )
    registerTarget(getOmittedId(name), { focusNode: note })
    return renderSection(title, ranking, createElement('div', { class: 'card' }, table), rows > 0 && note)
  })
}
