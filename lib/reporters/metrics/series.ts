import type { NewCounts } from '../../model/protect'
import type { Labels, MetricName } from '../semconv'

/** One value of one series. */
export interface Point<Name extends MetricName = MetricName> {
  name: Name
  labels: Labels
  value: number
}

/** Receives each increment of a counter, and each observation of a histogram. */
export interface Sink {
  add(point: Point): void
}

function getSeriesKey(name: string, labels: Labels): string {
  let key = name
  for (const [label, value] of Object.entries(labels)) if (value !== undefined) key += `\0${label}\0${value}`
  return key
}

/** The current point of each series. */
export class SeriesMap<Name extends MetricName = MetricName> extends Map<string, Point<Name>> {
  /** A new series starts at 0. */
  getPoint(name: Name, labels: Labels): Point<Name> {
    return this.getOrInsert(getSeriesKey(name, labels), { name, labels, value: 0 })
  }

  add({ name, labels, value }: Point<Name>): void {
    this.getPoint(name, labels).value += value
  }
}

/** The label value of all routes and pools over a limit. It is not a valid route pattern. */
const OVERFLOW_LABEL = '(other)'

/** Bounds the cardinality of a metric. An SDK never deletes a series, so label sets are admitted in order of arrival. */
export class LabelLimit {
  readonly #admittedKeys = new Set<string>()

  /** Returns `labels` if they are among the first `maxCount` label sets, and otherwise the overflow labels. */
  admit(labels: Labels, maxCount: number): Labels {
    const hasRoute = (labels.method ?? labels.operation) !== undefined
    const hasPool = labels.pool !== undefined
    if (!hasRoute && !hasPool) return labels
    const key = getSeriesKey('', labels)
    if (this.#admittedKeys.size < maxCount) this.#admittedKeys.add(key)
    if (this.#admittedKeys.has(key)) return labels
    return { cause: labels.cause, ...(hasRoute && { route: OVERFLOW_LABEL }), ...(hasPool && { pool: OVERFLOW_LABEL }) }
  }
}

const MAX_PACING_SERIES = 100

export const getPacingLabels = ({ method, route, operation, dryRun }: NewCounts, limit: LabelLimit): Labels => ({
  ...limit.admit({ method, route, operation }, MAX_PACING_SERIES),
  dryRun
})
