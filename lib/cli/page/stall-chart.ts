// Stalled time as stacked bars: one layer for each of the top problems, and a grey one for the rest.
import { sumBy } from '../../model/math'
import { formatDuration } from '../format'
import type { Problem, Report } from '../report/model'
import { createElement } from './dom'
import { getProblemId, navigateTo, renderLink } from './navigation'
import { getOmittedId } from './problem-table'
import { COLORED_RANKS, getColorVariable } from './theme'
import { createDurationAxis, renderColorKey, renderTimeChart } from './time-chart'

/** How many problems of the grey layer a legend or tooltip names. */
const MAX_GREY_ENTRIES = 3
/** Each bucket is rounded, so sums over buckets may differ from a total by this much. */
const ROUNDING_MS = 2

interface Layer {
  color: string
  ms: number[]
  problems: Problem[]
}

interface LegendEntry {
  color: string
  name: string
  ms: number
  targetId: string
}

const sumLayers = (layers: Layer[], bucket: number) => sumBy(layers, ({ ms }) => ms[bucket] ?? 0)

/** Without `bucket`, over the whole period. */
const getProblemMs = ({ timeline, totalMs }: Problem, bucket?: number) =>
  bucket === undefined ? totalMs : (timeline[bucket] ?? 0)

const rankByTime = (problems: Problem[], bucket?: number) =>
  problems
    .filter((problem) => getProblemMs(problem, bucket) > 0)
    .sort((a, b) => getProblemMs(b, bucket) - getProblemMs(a, bucket))

const getTargetId = (problem: Problem | undefined) => (problem ? getProblemId(problem.rank) : getOmittedId('stall'))

function createLayers({ problems, timeline }: Report): Layer[] {
  const stalls = problems.filter(({ group }) => group === 'stall')
  const colored = stalls
    .splice(0, COLORED_RANKS)
    .map((problem) => ({ color: getColorVariable(problem), ms: problem.timeline, problems: [problem] }))
  if (stalls.length === 0) return colored
  const ms = timeline.stalledMs.map((totalMs, bucket) => Math.max(0, totalMs - sumLayers(colored, bucket)))
  return [...colored, { color: '--rest', ms, problems: stalls }]
}

function getLegendEntries(layers: Layer[], bucket?: number): LegendEntry[] {
  return layers.flatMap(({ color, ms, problems }) => {
    const ranked = rankByTime(problems, bucket)
    const entries = ranked.slice(0, MAX_GREY_ENTRIES).map((problem) => ({
      color,
      name: `${problem.rank}. ${problem.subject}`,
      ms: getProblemMs(problem, bucket),
      targetId: getTargetId(problem)
    }))
    const layerMs = bucket === undefined ? sumBy(ms, (value) => value) : (ms[bucket] ?? 0)
    const others = {
      color,
      name: 'Others',
      ms: layerMs - sumBy(entries, (entry) => entry.ms),
      targetId: getTargetId(ranked[MAX_GREY_ENTRIES])
    }
    return ranked.length > entries.length || others.ms > ROUNDING_MS ? [...entries, others] : entries
  })
}

const renderEntry = ({ color, name, ms }: LegendEntry) =>
  renderColorKey(color, createElement('span', {}, name), createElement('b', {}, formatDuration(ms)))

export function renderStallChart(report: Report): HTMLElement[] {
  const { timeline } = report
  const { start, bucketMs, stalledMs } = timeline
  const layers = createLayers(report)
  // Each layer is drawn from zero to its running total, tallest first, which stacks them.
  const stacked = layers.map(({ color }, index) => ({
    color,
    values: stalledMs.map((_, bucket) => sumLayers(layers.slice(0, index + 1), bucket))
  }))
  const findLayerAt = (bucket: number, valueMs: number) =>
    layers
      .filter(
        ({ ms }, index) =>
          ms[bucket] && Math.min(valueMs, sumLayers(layers, bucket)) <= (stacked[index]?.values[bucket] ?? 0)
      )
      .slice(0, 1)

  const chart = renderTimeChart({
    title: 'Stalled time',
    subtitle: `per ${formatDuration(bucketMs)}; held-back repeats are spread evenly`,
    heightPixels: 120,
    buckets: timeline,
    axis: createDurationAxis(Math.max(...stalledMs)),
    series: stacked.toReversed(),
    activeBuckets: [...stalledMs.keys()].filter((bucket) => sumLayers(layers, bucket) > 0),
    getPeriod: (bucket) => ({ from: start + bucket * bucketMs, to: start + (bucket + 1) * bucketMs }),
    renderReadout: (bucket) => getLegendEntries(layers, bucket).map(renderEntry),
    onActivate(bucket, valueMs) {
      const candidates = (valueMs === undefined ? layers : findLayerAt(bucket, valueMs)).flatMap(
        ({ problems }) => problems
      )
      navigateTo(getTargetId(rankByTime(candidates, bucket)[0]))
    }
  })
  const legend = getLegendEntries(layers).map((entry) =>
    createElement('li', {}, renderLink(entry.targetId, {}, renderEntry(entry)))
  )
  return [chart, createElement('ul', { class: 'legend' }, ...legend)]
}
