import type { MeterProvider, Observable } from '@opentelemetry/api'
import { getOtelApi, isApiMissing, SCOPE_NAME } from '../../instrumentation/otel'
import { type GaugeName, METRIC_NAMES, METRICS, type MetricName, toAttributes } from '../semconv'
import { type Point, SeriesMap, type Sink } from './series'

/** Histogram observations cannot be aggregated in advance, so their buffer is bounded. */
const MAX_BUFFERED_OBSERVATIONS = 1000

type Recorder = (value: number, attributes: ReturnType<typeof toAttributes>) => void

/** Creates the instruments in `provider`. Returns the recording function of each counter and histogram. */
function createInstruments(provider: MeterProvider, readGauges: () => Iterable<Point<GaugeName>>) {
  const meter = provider.getMeter(SCOPE_NAME)
  const recorders = new Map<MetricName, Recorder>()
  const gauges = new Map<MetricName, Observable>()
  for (const name of METRIC_NAMES) {
    const metric = METRICS[name]
    const options = { unit: metric.unit, description: metric.description }
    if (metric.type === 'gauge') {
      gauges.set(name, meter.createObservableGauge(name, options))
    } else if (metric.type === 'counter') {
      const counter = meter.createCounter(name, options)
      recorders.set(name, counter.add.bind(counter))
    } else {
      const histogram = meter.createHistogram(name, { ...options, advice: { explicitBucketBoundaries: metric.bounds } })
      recorders.set(name, histogram.record.bind(histogram))
    }
  }
  // The callback is never removed, because the SDK's final export runs after the app has closed.
  meter.addBatchObservableCallback(
    (result) => {
      for (const { name, labels, value } of readGauges())
        result.observe(gauges.get(name) as Observable, value, toAttributes(labels))
    },
    [...gauges.values()]
  )
  return recorders
}

/** The metrics in the globally registered SDK. Points are buffered until one is registered. */
export class OpenTelemetrySink implements Sink {
  readonly #readGauges: () => Iterable<Point<GaugeName>>
  readonly #warn: (message: string) => void
  readonly #bufferedCounts = new SeriesMap()
  readonly #bufferedObservations: Point[] = []
  #sdk: { provider: MeterProvider; recorders: Map<MetricName, Recorder> } | undefined
  #hasWarned = false

  constructor(readGauges: () => Iterable<Point<GaugeName>>, warn: (message: string) => void) {
    this.#readGauges = readGauges
    this.#warn = warn
  }

  add(point: Point): void {
    if (METRICS[point.name].type === 'counter') this.#bufferedCounts.add(point)
    else if (this.#bufferedObservations.length < MAX_BUFFERED_OBSERVATIONS) this.#bufferedObservations.push(point)
  }

  flush(): void {
    // The provider is read on each flush: a meter created before the SDK is registered stays a no-op.
    const provider = getOtelApi('metrics')?.metrics.getMeterProvider()
    if (provider === undefined) return this.#warnIfApiMissing()
    if (this.#sdk?.provider !== provider)
      this.#sdk = { provider, recorders: createInstruments(provider, this.#readGauges) }
    const points = [...this.#bufferedCounts.values(), ...this.#bufferedObservations.splice(0)]
    this.#bufferedCounts.clear()
    for (const { name, labels, value } of points) this.#sdk.recorders.get(name)?.(value, toAttributes(labels))
  }

  #warnIfApiMissing(): void {
    if (this.#hasWarned || !isApiMissing()) return
    this.#hasWarned = true
    this.#warn(
      'an OpenTelemetry SDK is registered, but @opentelemetry/api cannot be loaded, so there are no spans, metrics or trace ids. Install it beside fastify-loopwatch.'
    )
  }
}
