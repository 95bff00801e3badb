import type { Owner } from '../instrumentation/context/owner'
import { reportFailure, runSafely } from '../instrumentation/failure'
import type { Finding } from '../model/finding'
import type { PoolSnapshot } from '../model/snapshot'
import { createCannotWatchError, type PoolReading } from './adapter'
import { CHANNEL_OBSERVERS } from './channels'
import { type ChannelObserver, type ObserverContext, subscribeSafely } from './channels/observer'
import type { ResolvedPool } from './libraries'
import type { PoolSettings } from './pool-state'
import { PoolTracker, type TrackerDependencies } from './pool-tracker'
import { type ClockDependencies, type Heartbeat, UnblockedClock } from './unblocked-clock'

export interface RegistryDependencies extends ClockDependencies, TrackerDependencies {
  /** @param appIds The apps that passed the pool to `watchPool()`. Undefined for an automatic pool. */
  emit(finding: Finding, owner: Owner | undefined, appIds: number[] | undefined): void
}

export const DEFAULT_THRESHOLDS = { waitMs: 100, leakMs: 30_000 }
export const AUTOMATIC_PREFIX = 'auto:'

/** A pool that was passed to `watchPool()`. It is tracked once, with the settings of the latest app to watch it. */
interface ExplicitPool {
  target: object
  tracker: PoolTracker
  settingsByApp: Map<number, PoolSettings>
  undo: unknown
}

function readCounts({ adapter }: ResolvedPool): PoolReading {
  const { limit, partitionLimit = Infinity, idle = 0, used = 0 } = adapter.counts() ?? {}
  const reading = { limit, partitionLimit, idle, used }
  for (const [name, count] of Object.entries(reading)) {
    if (typeof count === 'number' && count >= 0 && (count < Infinity || /limit/i.test(name))) continue
    throw createCannotWatchError(
      `counts() must return a non-negative number as "${name}", but returned ${String(count)}`
    )
  }
  return reading
}

/** All pools of one thread. It is subscribed to the libraries' channels from the first app's start to the last one's end. */
export class PoolRegistry {
  readonly #dependencies: RegistryDependencies
  readonly #clock: UnblockedClock
  readonly #appIds = new Set<number>()
  /** By channel key, or by the pool object if it has none. */
  readonly #explicitPools = new Map<object | string, ExplicitPool>()
  #automaticTrackers: PoolTracker[] = []
  #observers: ChannelObserver[] = []
  #subscriptions = new DisposableStack()

  constructor(dependencies: RegistryDependencies) {
    this.#dependencies = dependencies
    this.#clock = new UnblockedClock(dependencies)
  }

  get automaticTrackers(): readonly PoolTracker[] {
    return this.#automaticTrackers
  }

  addApp(appId: number): void {
    if (this.#appIds.size === 0)
      this.#observers = Object.entries(CHANNEL_OBSERVERS).map(([library, observe]) => this.#observe(library, observe))
    this.#appIds.add(appId)
  }

  /** Emits the findings that are pending for the app. A repeated call has no effect. */
  removeApp(appId: number): void {
    if (!this.#appIds.delete(appId)) return
    for (const [key, pool] of [...this.#explicitPools].reverse()) {
      if (pool.settingsByApp.has(appId)) this.#unwatch(appId, key, pool)
    }
    if (this.#appIds.size > 0) return
    for (const observer of this.#observers.splice(0)) runSafely(() => observer.beat?.())
    this.#subscriptions.dispose()
    this.#subscriptions = new DisposableStack()
    for (const tracker of this.#automaticTrackers.splice(0)) {
      runSafely(() => tracker.flush())
      tracker.close()
    }
  }

  watch(appId: number, target: object, resolved: ResolvedPool, settings: PoolSettings): void {
    // Nothing would ever revert the changes for an app that has closed.
    if (!this.#appIds.has(appId)) return
    const pool = this.#explicitPools.getOrInsertComputed(resolved.channelKey ?? target, () => {
      const settingsByApp = new Map<number, PoolSettings>()
      const tracker = this.#createTracker(settings, () => readCounts(resolved), settingsByApp)
      return { target, tracker, settingsByApp, undo: resolved.adapter.observe(tracker.ask) }
    })
    const existing = pool.settingsByApp.get(appId)
    if (existing !== undefined)
      throw createCannotWatchError(
        pool.target === target
          ? `it is already watched, as "${existing.name}"`
          : `its diagnostics events are indistinguishable from those of "${existing.name}", which therefore covers both`
      )
    pool.settingsByApp.set(appId, settings)
    pool.tracker.settings = settings
  }

  /** The pools that the app passed to `watchPool()`, each with the name that this app gave it. */
  getExplicitPools(appId: number): { name: string; tracker: PoolTracker }[] {
    return [...this.#explicitPools.values()].flatMap(({ tracker, settingsByApp }) => {
      const settings = settingsByApp.get(appId)
      return settings === undefined ? [] : { name: settings.name, tracker }
    })
  }

  /** Each pool of the thread, once. */
  snapshot(): PoolSnapshot[] {
    return this.#getTrackers().map((tracker) => tracker.getSnapshot())
  }

  beat(heartbeat: Heartbeat): void {
    this.#clock.beat(heartbeat)
    for (const observer of this.#observers) observer.beat?.()
    for (const { tracker } of this.#explicitPools.values()) tracker.beat()
    for (const tracker of this.#automaticTrackers) tracker.beat()
  }

  /** Call it once a second. */
  tick({ end }: { end: number }): void {
    for (const observer of this.#observers) observer.tick?.()
    for (const tracker of this.#getTrackers()) tracker.tick(end)
  }

  #getTrackers(): PoolTracker[] {
    return [...this.#explicitPools.values().map(({ tracker }) => tracker), ...this.#automaticTrackers]
  }

  #createTracker(settings: PoolSettings, read: () => PoolReading, apps?: Map<number, unknown>): PoolTracker {
    const emit = (finding: Finding, owner?: Owner) => this.#dependencies.emit(finding, owner, apps && [...apps.keys()])
    return new PoolTracker(settings, read, this.#clock, emit, this.#dependencies)
  }

  #observe(library: string, observe: (context: ObserverContext) => ChannelObserver): ChannelObserver {
    const settings = { ...DEFAULT_THRESHOLDS, name: AUTOMATIC_PREFIX + library, isAutomatic: true }
    let automaticTracker: PoolTracker | undefined
    const observer: ChannelObserver = observe({
      settings,
      clock: this.#clock,
      getCurrentOwner: this.#dependencies.getCurrentOwner,
      emit: (finding) => this.#dependencies.emit(finding, undefined, undefined),
      subscribe: (name, listener) => this.#subscriptions.defer(subscribeSafely(name, listener, reportFailure)),
      defer: (undo) => this.#subscriptions.defer(undo),
      findExplicitTracker: (key) => this.#explicitPools.get(key)?.tracker,
      // Created on first use, so that a library that is not in use costs no memory and has no metrics.
      getAutomaticTracker: () => {
        if (automaticTracker !== undefined) return automaticTracker
        automaticTracker = this.#createTracker(settings, () => observer.getCounts?.() ?? { limit: Infinity })
        this.#automaticTrackers.push(automaticTracker)
        return automaticTracker
      }
    })
    return observer
  }

  #unwatch(appId: number, key: object | string, { tracker, settingsByApp, undo }: ExplicitPool): void {
    runSafely(() => tracker.flush())
    settingsByApp.delete(appId)
    tracker.settings = [...settingsByApp.values()].at(-1) ?? tracker.settings
    if (settingsByApp.size > 0) return
    this.#explicitPools.delete(key)
    tracker.close()
    if (typeof undo === 'function') runSafely(() => undo())
  }
}
