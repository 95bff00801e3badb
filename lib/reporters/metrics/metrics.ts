import type { IntervalStats } from '../../detectors/loop-stats'
import type { Owner } from '../../instrumentation/context/owner'
import { getOtelApi } from '../../instrumentation/otel'
import { ALERT_NAMES, type AlertName } from '../../model/alert'
import { type Finding, getAttributedWork, type Kind } from '../../model/finding'
import type { NewCounts } from '../../model/protect'
import type { PrometheusRegistry } from '../../model/registry'
import type { Delivery, Reporter } from '../reporter'
import type { CounterName, Labels } from '../semconv'
import { Gauges } from './gauges'
import { OpenTelemetrySink } from './opentelemetry'
import { PrometheusSink } from './prometheus'
import { getPacingLabels, LabelLimit, type Point } from './series'
import type { MetricsSource } from './source'

/** The limit is per kind, so that sync calls on a thousand routes cannot take the series of a block. */
const MAX_SERIES_PER_KIND = 100
/** The first routes to run get their own series. An equal number of series is reserved for costly routes. */
const MAX_ROUTE_SERIES = 100
/** The loop time in one interval from which a route is costly: 1% of a second. */
const COSTLY_ROUTE_MS = 10
/** Bounds the linear search in `#bufferSyncCall`. */
const MAX_BUFFERED_SERIES = 100

/** The fields of a finding that determine its labels. */
type LabelFields = Pick<Finding, 'kind' | 'cause' | 'request' | 'operation' | 'pool'>

const isSameSeries = (a: LabelFields, b: LabelFields) =>
  a.request?.route === b.request?.route &&
  a.request?.method === b.request?.method &&
  a.request?.uncertain === b.request?.uncertain &&
  a.operation === b.operation &&
  a.cause === b.cause

/** Clients can choose operation names, so an operation over its route's limit is labelled as `route.countedAs`. */
const getLabelFields = (finding: Finding, owner: Owner | undefined): LabelFields =>
  finding.operation !== undefined && finding.operation === owner?.route.name.operation
    ? { ...finding, operation: owner.route.countedAs.name.operation }
    : finding

/** The metrics of one thread. All its Fastify instances share them, so that nothing is counted twice. */
export class Metrics implements Reporter {
  readonly #source: MetricsSource
  readonly #gauges: Gauges
  readonly #otelSink: OpenTelemetrySink
  /** A registry keeps its counts when its app closes, and the next app continues from them. */
  readonly #sinksByRegistry = new WeakMap<PrometheusRegistry, PrometheusSink>()
  readonly #activeSinks = new Map<PrometheusRegistry, PrometheusSink>()
  readonly #routeLimit = new LabelLimit()
  readonly #pacingLimit = new LabelLimit()
  readonly #findingLimits = new Map<Kind, LabelLimit>()
  /** A hot sync call produces a finding per request, so labels are computed only at a tick or a collection. */
  readonly #bufferedSyncCalls: { fields: LabelFields; count: number }[] = []
  #firingAlerts = new Set<AlertName>()

  constructor(source: MetricsSource) {
    this.#source = source
    this.#gauges = new Gauges(source)
    this.#otelSink = new OpenTelemetrySink(
      () => this.#gauges.read(),
      (message) => source.warn(message)
    )
  }

  /** Exports the metrics to `registry` for as long as `source.getRegistries()` lists it. */
  addRegistry(registry: PrometheusRegistry): void {
    this.#flushSyncCalls()
    const sink = this.#sinksByRegistry.getOrInsertComputed(registry, () => new PrometheusSink(() => this.#collect()))
    this.#activeSinks.set(registry, sink)
    sink.registerCollectors(registry)
    this.#countAlerts()
  }

  start(): void {
    this.#otelSink.flush()
  }

  stop(): void {
    this.tick(this.#source.getCurrentInterval())
  }

  /** Findings are counted without an SDK too, so that one that is registered later gets them all. */
  finding(finding: Finding, { owner }: Delivery): void {
    // The return of a leaked connection would be counted as a second leak.
    if (finding.returned) return
    const fields = getLabelFields(finding, owner)
    if (finding.kind === 'sync-io') return this.#bufferSyncCall(fields)
    this.#flushSyncCalls()
    const labels = this.#countFindings(fields, 1)
    const seconds = finding.durationMs / 1000
    if (finding.kind === 'pause') this.#increment('loopwatch.paused.seconds', seconds, labels)
    if (finding.kind === 'block') {
      this.#increment('loopwatch.blocked.seconds', seconds, labels)
      this.#addPoint({ name: 'loopwatch.block.duration.seconds', value: seconds, labels: {} })
    }
    this.#otelSink.flush()
  }

  pacingCounts(counts: NewCounts): void {
    const labels = getPacingLabels(counts, this.#pacingLimit)
    for (const outcome of ['held', 'rejected', 'abandoned'] as const)
      this.#increment(`loopwatch.protect.${outcome}`, counts[outcome], labels)
    this.#increment('loopwatch.protect.wait.seconds', counts.waitedMs / 1000, labels)
  }

  tick({ routes }: Pick<IntervalStats, 'routes'>): void {
    this.#flushSyncCalls()
    if (this.#activeSinks.size > 0 || getOtelApi('metrics') !== undefined) {
      this.#countRoutes(routes)
      this.#countAlerts()
    }
    const registries = this.#source.getRegistries()
    for (const registry of this.#activeSinks.keys())
      if (!registries.includes(registry)) this.#activeSinks.delete(registry)
    this.#otelSink.flush()
  }

  #collect() {
    this.#flushSyncCalls()
    return this.#gauges.read()
  }

  #bufferSyncCall(fields: LabelFields): void {
    const entry = this.#bufferedSyncCalls.find((other) => isSameSeries(other.fields, fields))
    if (entry !== undefined) entry.count++
    else if (this.#bufferedSyncCalls.push({ fields, count: 1 }) >= MAX_BUFFERED_SERIES) this.#flushSyncCalls()
  }

  #flushSyncCalls(): void {
    for (const { fields, count } of this.#bufferedSyncCalls.splice(0)) this.#countFindings(fields, count)
  }

  /** Returns the labels that the limit admitted. */
  #countFindings(fields: LabelFields, count: number): Labels {
    const { kind, cause, pool } = fields
    const limit = this.#findingLimits.getOrInsertComputed(kind, () => new LabelLimit())
    const labels = limit.admit({ cause, ...getAttributedWork(fields), pool: pool?.name }, MAX_SERIES_PER_KIND)
    this.#increment('loopwatch.findings', count, { kind, ...labels })
    return labels
  }

  /** Both counters get the same labels, so that their quotient is the loop time per request. */
  #countRoutes(routes: IntervalStats['routes']): void {
    for (const { route, ms, count } of routes) {
      const labels = this.#routeLimit.admit(route.name, ms < COSTLY_ROUTE_MS ? MAX_ROUTE_SERIES : 2 * MAX_ROUTE_SERIES)
      this.#increment('loopwatch.route.loop_time.seconds', ms / 1000, labels)
      this.#increment('loopwatch.route.requests', count, labels)
    }
  }

  /** Also adds zeros: Prometheus computes no increase for a series whose first sample is 1. */
  #countAlerts(): void {
    const firingAlerts = this.#source.getFiringAlerts()
    const newAlerts = firingAlerts.difference(this.#firingAlerts)
    for (const alert of ALERT_NAMES) this.#increment('loopwatch.alert.fired', newAlerts.has(alert) ? 1 : 0, { alert })
    this.#firingAlerts = firingAlerts
  }

  #increment(name: CounterName, value: number, labels: Labels): void {
    this.#addPoint({ name, labels, value })
  }

  #addPoint(point: Point): void {
    this.#otelSink.add(point)
    for (const sink of this.#activeSinks.values()) sink.add(point)
  }
}
