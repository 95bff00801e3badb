// Utilization and lag over time, from the summaries.
import { formatDuration, formatShare } from '../format'
import { getLagScaleMs } from '../report/labels'
import type { Buckets, LoopPoint, LoopUsage } from '../report/model'
import { createElement } from './dom'
import { createDurationAxis, renderColorKey, renderTimeChart } from './time-chart'

const HEIGHT_PIXELS = 84

function renderReadout({ utilization, peakUtilization, lagP99Ms }: LoopPoint): HTMLElement[] {
  const renderValue = (color: string, name: string, value: string) =>
    renderColorKey(color, createElement('span', {}, name), createElement('b', {}, value))
  return [
    renderValue('--load', 'Mean utilization', formatShare(utilization)),
    renderValue('--load-peak', 'Peak utilization', formatShare(peakUtilization)),
    renderValue('--lag', 'p99 lag', formatDuration(lagP99Ms))
  ]
}

export function renderLoopCharts(loop: LoopUsage, buckets: Buckets): HTMLElement[] {
  const points = new Map(
    loop.series.map((point) => [Math.floor((point.from - buckets.start) / buckets.bucketMs), point])
  )
  const getPoint = (bucket: number) => points.get(bucket) as LoopPoint
  const createSeries = (color: string, field: keyof LoopPoint) => ({
    color,
    values: Array.from({ length: buckets.length }, (_, bucket) => points.get(bucket)?.[field] ?? 0)
  })
  const common = {
    heightPixels: HEIGHT_PIXELS,
    buckets,
    activeBuckets: [...points.keys()],
    getPeriod: getPoint,
    renderReadout: (bucket: number) => renderReadout(getPoint(bucket))
  }
  return [
    renderTimeChart({
      ...common,
      title: 'Utilization',
      subtitle: 'the mean, and in a lighter colour the busiest summary',
      axis: { max: 1, ticks: [0.5], format: formatShare },
      series: [createSeries('--load-peak', 'peakUtilization'), createSeries('--load', 'utilization')]
    }),
    renderTimeChart({
      ...common,
      title: 'Lag',
      subtitle: 'the highest p99',
      axis: createDurationAxis(getLagScaleMs(loop)),
      series: [createSeries('--lag', 'lagP99Ms')]
    })
  ]
}
