import { ALERT_NAMES } from '../../model/alert'
import type { Percentiles, PoolSnapshot } from '../../model/snapshot'
import type { GaugeName, Labels } from '../semconv'
import { getPacingLabels, LabelLimit, type Point, SeriesMap } from './series'
import type { MetricsSource } from './source'

type TimingName = 'lag' | 'threadpool.wait' | 'pool.wait' | 'pool.hold'

const MAX_POOL_SERIES = 100

/** The gauges of the whole thread, read at collection time. */
export class Gauges {
  readonly #source: MetricsSource
  readonly #series = new SeriesMap<GaugeName>()
  readonly #poolLimit = new LabelLimit()
  readonly #pacingLimit = new LabelLimit()

  constructor(source: MetricsSource) {
    this.#source = source
  }

  read(): Iterable<Point<GaugeName>> {
    // The SDK repeats the last value of a series that is no longer observed: a closed pool would report its last usage forever.
    for (const point of this.#series.values()) point.value = 0
    this.#readThread()
    for (const connections of this.#source.getConnections()) {
      for (const state of ['open', 'upgraded', 'streaming'] as const)
        this.#add(`loopwatch.connections.${state}`, connections[state])
    }
    for (const pool of this.#source.getPools()) this.#readPool(pool)
    for (const pacing of this.#source.getPacing()) {
      const labels = getPacingLabels(pacing, this.#pacingLimit)
      this.#add('loopwatch.protect.pacing', 1, labels)
      this.#add('loopwatch.protect.waiting', pacing.waiting, labels)
    }
    return this.#series.values()
  }

  #readThread(): void {
    const { lag, utilization, requestsInFlight, threadPool, memory } = this.#source.getThreadStats()
    this.#addTiming('lag', lag)
    this.#add('loopwatch.utilization.ratio', utilization)
    this.#add('loopwatch.requests.in_flight', requestsInFlight)

    const firingAlerts = this.#source.getFiringAlerts()
    for (const alert of ALERT_NAMES) this.#add('loopwatch.alert.firing', firingAlerts.has(alert) ? 1 : 0, { alert })

    this.#add('loopwatch.threadpool.size', threadPool.size)
    this.#addTiming('threadpool.wait', threadPool.wait)
    for (const [job, count] of Object.entries(threadPool.jobs)) this.#add('loopwatch.threadpool.jobs', count, { job })

    this.#add('loopwatch.memory.rss.bytes', memory.rssBytes)
    this.#add('loopwatch.memory.heap_used.bytes', memory.heapUsedBytes)
  }

  #readPool(pool: PoolSnapshot): void {
    const labels = this.#poolLimit.admit({ pool: pool.name }, MAX_POOL_SERIES)
    for (const count of ['limit', 'used', 'idle', 'waiting'] as const) {
      if (pool[count] !== undefined) this.#add(`loopwatch.pool.${count}`, pool[count], labels)
    }
    this.#addTiming('pool.wait', pool.wait, labels)
    this.#addTiming('pool.hold', pool.hold, labels)
  }

  /** Percentiles are not additive, so pools that share a series report their maximum. */
  #addTiming(name: TimingName, percentiles: Percentiles, labels: Labels = {}): void {
    for (const statistic of ['p50', 'p99', 'max'] as const) {
      const point = this.#series.getPoint(`loopwatch.${name}.${statistic}.seconds`, labels)
      point.value = Math.max(point.value, percentiles[`${statistic}Ms`] / 1000)
    }
  }

  #add(name: GaugeName, value: number, labels: Labels = {}): void {
    this.#series.add({ name, labels, value })
  }
}
