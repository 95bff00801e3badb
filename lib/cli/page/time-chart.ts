// What the timeline's charts share: the time axis, the tooltip and the keyboard handling.
import uPlot from 'uplot'
import { formatDuration, formatPeriod } from '../format'
import type { Buckets, Period } from '../report/model'
import { type Child, createElement, observeWidth, setStyles } from './dom'
import { onThemeChange, resolveColor } from './theme'
import { hideTooltip, showTooltip } from './tooltip'

/** The lanes use the same margins, so that they share the charts' time axis. */
export const MARGIN_PIXELS = { left: 72, right: 36 }
const TIME_AXIS_PIXELS = 28
/** A finger is wider than a bar, so the pointer selects the nearest bucket with data within this distance. */
const HIT_RADIUS_PIXELS = 12
const DAY_MS = 86_400_000
const DURATION_TICKS_MS = [1, 1000, 60_000, 3_600_000].flatMap((unit) =>
  (unit === 1 ? [1, 2, 5, 10, 20, 50, 100, 200, 500] : [1, 2, 5, 10, 20, 30]).map((step) => step * unit)
)

export interface ValueAxis {
  max: number
  ticks: number[]
  format(value: number): string
}

export const createDurationAxis = (maxMs: number): ValueAxis => ({
  max: Math.max(1, maxMs) * 1.05,
  ticks: [...DURATION_TICKS_MS, 5 * DAY_MS, 50 * DAY_MS],
  format: formatDuration
})

export interface TimeChartOptions {
  title: string
  subtitle: string
  heightPixels: number
  buckets: Buckets
  axis: ValueAxis
  /** Bars, drawn from zero in this order. `color` is a CSS variable, and `values` has one element for each bucket. */
  series: { color: string; values: number[] }[]
  /** The buckets that have data, in ascending order. */
  activeBuckets: number[]
  getPeriod(bucket: number): Period
  renderReadout(bucket: number): Child[]
  /** `value` is the pointer's position on the value axis, and is absent for the keyboard. */
  onActivate?(bucket: number, value?: number): void
}

export const renderColorKey = (color: string, ...content: Child[]) =>
  setStyles(createElement('div', { class: 'key' }, ...content), { '--color': `var(${color})` })

/** The date shows only where a tick begins a new day, and the time only as finely as the ticks differ. */
function formatTimeTicks(_: uPlot, ticks: number[], _axis: number, _space: number, stepMs: number): string[] {
  const clockEnd = stepMs < 1000 ? 21 : stepMs < 60_000 ? 19 : 16
  return ticks.map((tick) => {
    const iso = new Date(tick).toISOString()
    return stepMs >= DAY_MS || tick % DAY_MS === 0 ? iso.slice(0, 10) : iso.slice(11, clockEnd)
  })
}

function createPlotOptions({ buckets, axis, series, heightPixels }: TimeChartOptions): uPlot.Options {
  const createColorGetter = (variable: string) => () => resolveColor(variable)
  const axisStyle = { stroke: createColorGetter('--muted'), font: '12px system-ui, sans-serif', ticks: { show: false } }
  const bars = uPlot.paths.bars?.({ size: [0.84, Infinity] })
  return {
    width: 0,
    height: heightPixels + TIME_AXIS_PIXELS,
    ms: 1,
    tzDate: (time) => uPlot.tzDate(new Date(time), 'Etc/UTC'),
    padding: [8, MARGIN_PIXELS.right, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { range: [buckets.start, buckets.start + buckets.length * buckets.bucketMs] },
      y: { range: [0, axis.max] }
    },
    axes: [
      { ...axisStyle, size: TIME_AXIS_PIXELS, space: 90, grid: { show: false }, values: formatTimeTicks },
      {
        ...axisStyle,
        size: MARGIN_PIXELS.left,
        space: 22,
        incrs: axis.ticks,
        grid: { stroke: createColorGetter('--line'), width: 1 },
        values: (_, ticks) => ticks.map((value) => (value === 0 ? '0' : axis.format(value)))
      }
    ],
    series: [
      {},
      ...series.map(({ color }) => ({ paths: bars, width: 0, fill: createColorGetter(color), points: { show: false } }))
    ]
  }
}

export function renderTimeChart(options: TimeChartOptions): HTMLElement {
  const { title, subtitle, heightPixels, buckets, series, activeBuckets } = options
  const keyHint = `The left and right arrow keys step through it${options.onActivate ? ', and Enter opens the problem' : ''}.`
  const container = createElement('div', {
    class: 'chart',
    tabindex: '0',
    role: 'group',
    'aria-label': `${title}. ${keyHint}`
  })
  const midpoints = Array.from(
    { length: buckets.length },
    (_, bucket) => buckets.start + (bucket + 0.5) * buckets.bucketMs
  )
  const plot = new uPlot(createPlotOptions(options), [midpoints, ...series.map(({ values }) => values)], container)
  const height = heightPixels + TIME_AXIS_PIXELS
  observeWidth(container, (width) => plot.setSize({ width, height }))
  onThemeChange(() => plot.redraw())
  const cursor = createElement('div', { class: 'cursor', hidden: '' })
  plot.over.append(cursor)

  let selectedBucket: number | undefined
  const getOffset = (bucket: number) => plot.valToPos(midpoints[bucket] ?? 0, 'x')
  const selectBucket = (bucket: number | undefined) => {
    selectedBucket = bucket
    cursor.hidden = bucket === undefined
    if (bucket === undefined) return hideTooltip()
    setStyles(cursor, { left: `${getOffset(bucket)}px` })
    const { from, to } = options.getPeriod(bucket)
    showTooltip(
      cursor.getBoundingClientRect(),
      createElement('div', { class: 'period' }, formatPeriod(from, to)),
      ...options.renderReadout(bucket)
    )
  }
  const findBucketAt = ({ clientX }: MouseEvent) => {
    const { left, width } = plot.over.getBoundingClientRect()
    const getDistance = (bucket: number) => Math.abs(left + getOffset(bucket) - clientX)
    const radius = Math.max(HIT_RADIUS_PIXELS, width / buckets.length / 2)
    return activeBuckets
      .filter((bucket) => getDistance(bucket) <= radius)
      .sort((a, b) => getDistance(a) - getDistance(b))[0]
  }

  plot.over.addEventListener('pointermove', (event) => selectBucket(findBucketAt(event)))
  plot.over.addEventListener('pointerleave', () => selectBucket(undefined))
  container.addEventListener('blur', () => selectBucket(undefined))
  // A tap has no hover, and its `click` comes after its `pointerleave`.
  plot.over.addEventListener('click', (event) => {
    const bucket = findBucketAt(event)
    selectBucket(bucket)
    if (bucket !== undefined)
      options.onActivate?.(bucket, plot.posToVal(event.clientY - plot.over.getBoundingClientRect().top, 'y'))
  })
  container.addEventListener('keydown', (event) => {
    const index = activeBuckets.indexOf(selectedBucket ?? -1)
    const lastIndex = activeBuckets.length - 1
    const nextIndex = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: lastIndex }[event.key]
    if (nextIndex === undefined && event.key !== 'Enter') return
    // For Enter, this keeps the key from also pressing the button that receives the focus.
    event.preventDefault()
    if (nextIndex !== undefined) selectBucket(activeBuckets[Math.min(Math.max(nextIndex, 0), lastIndex)])
    else if (selectedBucket !== undefined) options.onActivate?.(selectedBucket)
  })

  container.classList.toggle('interactive', options.onActivate !== undefined)
  return createElement('div', {}, createElement('h3', {}, title, ' ', createElement('small', {}, subtitle)), container)
}
