import type { PageData } from '../report/model'
import { createElement, renderSection, setStyles } from './dom'
import { renderLoopCharts } from './loop-charts'
import { getTargetId } from './problem-table'
import { renderStallChart } from './stall-chart'
import { MARGIN_PIXELS } from './time-chart'
import { renderLane } from './timeline-lanes'

export function renderTimeline(report: PageData): HTMLElement {
  const { loop, timeline, stalledMs, lanes, fixFirst } = report
  // The lanes need at least one chart above them, for its time axis.
  const stallChart = stalledMs > 0 || !loop ? renderStallChart(report) : []
  const loopCharts = loop ? renderLoopCharts(loop, timeline) : []
  const figure = createElement(
    'figure',
    { class: 'card timeline' },
    ...(fixFirst?.kind === 'busy-loop' ? [...loopCharts, ...stallChart] : [...stallChart, ...loopCharts]),
    ...lanes.map((lane) => renderLane(lane, timeline, (rank) => getTargetId(report, rank)))
  )
  const margins = { '--left': `${MARGIN_PIXELS.left}px`, '--right': `${MARGIN_PIXELS.right}px` }
  return renderSection('Timeline', 'UTC', setStyles(figure, margins))
}
