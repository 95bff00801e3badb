import { runSafely } from '../../instrumentation/failure'
import type { PrometheusRegistry } from '../../model/registry'
import { type GaugeName, type Labels, METRIC_NAMES, METRICS, type MetricName, toAttributes } from '../semconv'
import { type Point, SeriesMap, type Sink } from './series'

/** One line of a scrape, in the format of a client metric's `get()`. */
interface Sample {
  metricName?: string
  labels: Record<string, unknown>
  value: number
}

const replaceDots = (name: string) => name.replaceAll('.', '_')

/** The name that OpenTelemetry's exporters give the metric. */
export const getPrometheusName = (name: MetricName): string =>
  replaceDots(name) + (METRICS[name].type === 'counter' ? '_total' : '')

const toPrometheusLabels = (labels: Labels) =>
  Object.fromEntries(Object.entries(toAttributes(labels)).map(([name, value]) => [replaceDots(name), value]))

/** Implements the metric interface that a registry calls. No client is loaded, so any copy or fork of one works. */
class Collector {
  /** An OpenMetrics registry removes the `_total` suffix from this field. */
  name: string
  readonly type: string
  readonly help: string
  /**
   * When a worker shuts down, @prometheus-io/client keeps forever each metric for which this field is `sum`. That must
   * exclude gauges. Live workers are aggregated by the field of the same name in the result of `get()`.
   * See `shutdown` in lib/cluster.js and `getMetricsAsArray` in lib/registry.js of @prometheus-io/client 0.16.1.
   */
  readonly aggregator: 'sum' | 'omit'
  readonly #metricName: MetricName
  readonly #collect: () => Point[]
  readonly #series = new SeriesMap()
  /** Cumulative: `count` is the number of observations up to `le`. */
  #buckets: { le: number | '+Inf'; count: number }[] = []
  #sum = 0

  constructor(name: MetricName, collect: () => Point[]) {
    const { type, description } = METRICS[name]
    this.name = getPrometheusName(name)
    this.type = type
    this.help = description
    this.aggregator = type === 'gauge' ? 'omit' : 'sum'
    this.#metricName = name
    this.#collect = collect
    this.reset()
  }

  add(point: Point): void {
    if (this.type === 'counter') return this.#series.add(point)
    this.#sum += point.value
    for (const bucket of this.#buckets) if (bucket.le === '+Inf' || point.value <= bucket.le) bucket.count++
  }

  reset(): void {
    const metric = METRICS[this.#metricName]
    this.#series.clear()
    this.#sum = 0
    if (metric.type === 'histogram') this.#buckets = [...metric.bounds, '+Inf' as const].map((le) => ({ le, count: 0 }))
  }

  /** Never rejects, because that would fail the scrape of the app's own metrics. */
  async get() {
    const { name, type, help } = this
    const { aggregator } = METRICS[this.#metricName]
    return { name, type, help, aggregator, values: runSafely(() => this.#getSamples()) ?? [] }
  }

  #getSamples(): Sample[] {
    const gaugePoints = this.#collect().filter(({ name }) => name === this.#metricName)
    if (this.type !== 'histogram') {
      const points = [...gaugePoints, ...this.#series.values()]
      return points.map(({ labels, value }) => ({ labels: toPrometheusLabels(labels), value }))
    }
    return [
      ...this.#buckets.map(({ le, count }) => ({ metricName: `${this.name}_bucket`, labels: { le }, value: count })),
      { metricName: `${this.name}_sum`, labels: {}, value: this.#sum },
      { metricName: `${this.name}_count`, labels: {}, value: this.#buckets.at(-1)?.count ?? 0 }
    ]
  }
}

/** The metrics in one registry of @prometheus-io/client or prom-client. */
export class PrometheusSink implements Sink {
  readonly #collectors: Map<MetricName, Collector>
  #gaugePoints: Point[] | undefined

  /** @param collect Flushes the buffered counts, and reads the gauges. */
  constructor(collect: () => Iterable<Point<GaugeName>>) {
    // A scrape calls every collector synchronously, so one reading is cached until the next microtask.
    const collectOnce = () => {
      if (this.#gaugePoints === undefined) void Promise.resolve().then(() => (this.#gaugePoints = undefined))
      return (this.#gaugePoints ??= [...collect()])
    }
    this.#collectors = new Map(METRIC_NAMES.map((name) => [name, new Collector(name, collectOnce)]))
  }

  /** Idempotent. After `registry.clear()`, the counts restart at 0. */
  registerCollectors(registry: PrometheusRegistry): void {
    for (const [name, collector] of this.#collectors) {
      if (registry.getSingleMetric(getPrometheusName(name)) === collector) continue
      collector.name = getPrometheusName(name)
      collector.reset()
      registry.registerMetric(collector as never)
    }
  }

  add(point: Point): void {
    this.#collectors.get(point.name)?.add(point)
  }
}
