import { formatCount } from '../../model/format'
import { formatShare } from '../format'
import { formatCode, formatCost, formatGc, formatLoopShare, formatLoopTime, PARTIAL_NOTE } from '../report/labels'
import type { LoopRoute, LoopUsage } from '../report/model'
import { sortByCost } from '../report/ranking'
import { type Child, type Column, createElement, renderSection, renderTable, setStyles, toPercent } from './dom'
import { ROUTES_ID, registerTarget } from './navigation'

const COLLAPSED_ROW_COUNT = 10
const MAX_HOTSPOTS = 5

function renderTitle({ subject, loopMs, hotspots }: LoopRoute): Child[] {
  const lines = hotspots
    .slice(0, MAX_HOTSPOTS)
    .map((hotspot) =>
      createElement(
        'code',
        { class: 'where hotspot' },
        createElement('b', {}, formatShare(hotspot.ms / (loopMs || 1))),
        formatCode(hotspot)
      )
    )
  return [createElement('b', {}, subject), ...lines]
}

const renderShare = (route: LoopRoute) => [
  formatLoopShare(route),
  setStyles(createElement('span', { class: 'meter', 'aria-hidden': 'true' }), { '--share': toPercent(route.share) })
]

const COLUMNS: Column<LoopRoute>[] = [
  { title: 'Route and its hottest code', class: 'subject', cell: renderTitle },
  { title: 'Share', class: 'number', cell: renderShare },
  { title: 'Loop time', class: 'number total', cell: formatLoopTime },
  { title: 'Requests', class: 'number', cell: ({ count }) => (count > 0 ? formatCount(count) : '–') },
  {
    title: 'Per request',
    class: 'number',
    cell: ({ msPerRequest }) => (msPerRequest === undefined ? '–' : formatCost(msPerRequest))
  }
]

export function renderRouteTable(loop: LoopUsage, omittedCount: number): HTMLElement {
  const { routes } = loop
  const card = createElement('div', { class: 'card routes', tabindex: '-1' })
  const orders = { 'By loop time': routes, 'By time per request': sortByCost(routes) }
  let rowLimit = COLLAPSED_ROW_COUNT
  let sortedRoutes = routes
  const redraw = () => card.replaceChildren(renderTable(COLUMNS, sortedRoutes.slice(0, rowLimit)))

  const sortButtons = Object.entries(orders).map(([name, rows]) => {
    const button = createElement(
      'button',
      { type: 'button', class: 'control', 'aria-pressed': String(rows === routes) },
      name
    )
    button.addEventListener('click', () => {
      for (const other of sortButtons) other.ariaPressed = String(other === button)
      sortedRoutes = rows
      redraw()
    })
    return button
  })
  const expandButton = createElement(
    'button',
    { type: 'button', class: 'control' },
    `Show all ${formatCount(routes.length)}`
  )
  expandButton.addEventListener('click', () => {
    rowLimit = Infinity
    expandButton.disabled = true
    redraw()
  })
  redraw()

  const notes = [
    `Garbage collection: ${formatGc(loop)}.`,
    routes.some(({ partial }) => partial) && PARTIAL_NOTE,
    omittedCount > 0 && `--json lists ${formatCount(omittedCount)} more.`
  ]
  const section = renderSection(
    'Loop time by route',
    '',
    createElement('div', { class: 'controls' }, ...sortButtons, routes.length > COLLAPSED_ROW_COUNT && expandButton),
    card,
    createElement('p', { class: 'more' }, notes.filter(Boolean).join(' '))
  )
  registerTarget(ROUTES_ID, { focusNode: card, scrollNode: section })
  return section
}
