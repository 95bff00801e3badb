import type { IntervalStats } from '../../detectors/loop-stats'
import type { AlertName } from '../../model/alert'
import type { PrometheusRegistry } from '../../model/registry'
import type { PoolSnapshot, Snapshot } from '../../model/snapshot'

/** The state of the thread and all its apps, as the metrics read it. */
export interface MetricsSource {
  getThreadStats(): Pick<Snapshot, 'lag' | 'utilization' | 'requestsInFlight' | 'threadPool' | 'memory'>
  /** The unfinished interval since the last tick. */
  getCurrentInterval(): Pick<IntervalStats, 'routes'>
  /** One entry per app. */
  getConnections(): Snapshot['connections'][]
  /** A pool that several apps watch is listed once. */
  getPools(): PoolSnapshot[]
  getPacing(): Snapshot['pacing']
  /** The alerts that are firing in at least one app. */
  getFiringAlerts(): Set<AlertName>
  /** The registries of the apps that are being watched. */
  getRegistries(): PrometheusRegistry[]
  warn(message: string): void
}
