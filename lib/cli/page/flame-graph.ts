import flamegraph, { type Box } from 'd3-flame-graph'
import { select } from 'd3-selection'
import { formatDuration, formatFrame, formatShare, shortenPath } from '../format'
import type { FlameNode } from '../report/model'
import { createElement, observeWidth } from './dom'
import { attachTooltip } from './tooltip'

const ROW_PIXELS = 22
const HINT = 'Callers are above, and width is time. Select a box to zoom.'
const OWNERS = { app: 'Your code', dependency: 'Dependencies', runtime: 'Runtime', unknown: 'Not logged' }

type FlameBox = Box<FlameNode>

/** Most useful first, because a narrow box cuts the end off. */
const formatBoxLabel = (node: FlameNode) =>
  [node.function, formatDuration(node.ms), shortenPath(node.file)].join('  ').trimEnd()

/** A box for what the log leaves out has no file. */
const formatNodeName = (node: FlameNode) => (node.file ? formatFrame(node) : node.function)

const getDepth = (node: FlameNode): number => 1 + Math.max(0, ...node.children.map(getDepth))

function getAdjacentBox(box: FlameBox, key: string): FlameBox | null | undefined {
  const filterVisible = (boxes: FlameBox[] = []) => boxes.filter(({ x0, x1 }) => x1 > x0)
  const siblings = filterVisible(box.parent?.children)
  return {
    ArrowUp: box.parent,
    ArrowDown: filterVisible(box.children)[0],
    ArrowLeft: siblings[siblings.indexOf(box) - 1],
    ArrowRight: siblings[siblings.indexOf(box) + 1]
  }[key]
}

export function renderFlameGraph(tree: FlameNode, totalMs: number): HTMLElement {
  const canvas = createElement('div', { class: 'flame', role: 'group', 'aria-label': 'Flame graph' })
  const resetButton = createElement('button', { type: 'button', class: 'control', disabled: '' }, 'Reset zoom')
  const rootName = `Logged stacks: ${formatDuration(tree.ms)} of ${formatDuration(totalMs)}`
  const describeBox = ({ data, parent }: FlameBox) =>
    parent ? `${formatNodeName(data)}: ${formatDuration(data.ms)}, ${formatShare(data.ms / tree.ms)}` : rootName

  const chart = flamegraph<FlameNode>()
    .height(getDepth(tree) * ROW_PIXELS)
    .cellHeight(ROW_PIXELS)
    .inverted(true)
    .transitionDuration(0)
    .getName(({ data, parent }) => (parent ? formatBoxLabel(data) : rootName))
    .getValue(({ ms }) => ms)
    // The library puts the label in a <title>, which would be a second tooltip.
    .label(() => '')
    .onClick(({ parent }) => {
      resetButton.disabled = parent === null
    })
  resetButton.addEventListener('click', () => chart.resetZoom())
  select(canvas).datum(tree).call(chart)
  observeWidth(canvas, (width) => chart.width(width).update())

  // The library has no keyboard support. One box is in the tab order, and the arrow keys lead to the others.
  const boxes = select(canvas).selectAll<SVGGElement, FlameBox>('g')
  boxes
    .attr('data-owner', ({ data }) => data.owner)
    .attr('role', 'button')
    .attr('aria-label', describeBox)
    .attr('tabindex', ({ parent }) => (parent ? -1 : 0))
    .each((box, index, nodes) => attachTooltip(nodes[index] as Element, describeBox(box)))
    .on('keydown', (event: KeyboardEvent, box) => {
      if (event.key === 'Enter' || event.key === ' ') chart.zoomTo(box)
      else if (event.key === 'Escape') chart.resetZoom()
      else if (!event.key.startsWith('Arrow')) return
      event.preventDefault()
      const adjacentBox = getAdjacentBox(box, event.key)
      boxes
        .filter((candidate) => candidate === adjacentBox)
        .node()
        ?.focus()
    })

  const keys = Object.entries(OWNERS).map(([owner, name]) => createElement('li', { 'data-owner': owner }, name))
  const caption = createElement(
    'figcaption',
    {},
    resetButton,
    createElement('p', { class: 'hint' }, HINT),
    createElement('ul', { class: 'legend' }, ...keys)
  )
  return createElement('figure', {}, caption, canvas)
}
