// The present figures, for `snapshot()` and the metrics.

import { type IntervalStats, LoopStats } from '../detectors/loop-stats'
import { getEpochTime } from '../instrumentation/clock'
import type { OpenRequests } from '../instrumentation/context/requests'
import { readMemory } from '../instrumentation/environment'
import { readPoolSize } from '../instrumentation/thread-pool-size'
import type { AlertName } from '../model/alert'
import { cloneData } from '../model/copy'
import { FORMAT_VERSION } from '../model/finding'
import type { PrometheusRegistry } from '../model/registry'
import type { PoolSnapshot, Snapshot, ThreadPoolSnapshot } from '../model/snapshot'
import type { PoolRegistry } from '../pools/registry'
import type { MetricsSource } from '../reporters/metrics/source'
import type { App } from './app'
import type { Apps } from './apps'
import type { Session } from './session'

const getUnwatchedThreadPool = (): ThreadPoolSnapshot => ({
  size: readPoolSize(),
  wait: { p50Ms: 0, p99Ms: 0, maxMs: 0 },
  jobs: { fs: 0, crypto: 0, zlib: 0, dns: 0, addon: 0 }
})

export class Readings implements MetricsSource {
  /** The latest. It stays after the last app has closed, for the SDK's last export. */
  session: Session | undefined
  readonly #apps: Apps
  readonly #pools: Pick<PoolRegistry, 'snapshot'>
  readonly #requests: OpenRequests

  constructor(
    apps: Apps,
    requests: OpenRequests,
    pools: Pick<PoolRegistry, 'snapshot'>,
    readonly warn: (message: string) => void
  ) {
    this.#apps = apps
    this.#pools = pools
    this.#requests = requests
  }

  get #stats(): LoopStats {
    return this.session?.stats ?? new LoopStats()
  }

  getThreadStats(appId?: number) {
    return {
      ...this.#stats.read(Math.max(this.session?.heartbeat.lateMs ?? 0, this.session?.stalls.pendingLagMs ?? 0), appId),
      requestsInFlight: this.#requests.listInFlight().length,
      memory: readMemory(),
      threadPool: this.session?.threadPool.snapshot() ?? getUnwatchedThreadPool()
    }
  }

  /** With no app, as when the plugin is turned off, it has nothing of an app's. */
  getSnapshot(app?: App): Snapshot {
    return cloneData({
      version: FORMAT_VERSION,
      time: getEpochTime(),
      pid: process.pid,
      ...this.getThreadStats(app?.id),
      connections: app?.getConnections() ?? { open: 0, upgraded: 0, streaming: 0 },
      pools: app?.pools.snapshot() ?? [],
      alerts: app?.alerts.listFiring() ?? [],
      pacing: app?.protection.list() ?? [],
      findings: app?.recent.list() ?? []
    })
  }

  getCurrentInterval(): Pick<IntervalStats, 'routes'> {
    return this.#stats.getCurrent(0)
  }

  getConnections(): Snapshot['connections'][] {
    return this.#apps.watching.map((app) => app.getConnections())
  }

  getPools(): PoolSnapshot[] {
    return this.#pools.snapshot()
  }

  getPacing(): Snapshot['pacing'] {
    return this.#apps.watching.flatMap(({ protection }) => protection.list())
  }

  getFiringAlerts(): Set<AlertName> {
    return new Set(this.#apps.watching.flatMap(({ alerts }) => alerts.listFiring().map(({ name }) => name)))
  }

  getRegistries(): PrometheusRegistry[] {
    return this.#apps.watching.flatMap(({ settings }) => settings.prometheus ?? [])
  }
}
