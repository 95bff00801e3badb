// The recording and the thread's own detectors, from when the first app is ready until the last one closes.

import type { AsyncResource } from 'node:async_hooks'
import type { Detector, Emit, Observation } from '../detectors/detector'
import { type BeatUsage, type IntervalStats, LoopStats } from '../detectors/loop-stats'
import { createSleepDetector } from '../detectors/machine-sleep'
import { SampleRouter } from '../detectors/sample-router'
import { SocketChurn } from '../detectors/socket-churn'
import { StallDetector, type StallDetectorDependencies } from '../detectors/stalls/stall-detector'
import { TraceBuilder } from '../detectors/stalls/trace-builder'
import { SyncIo, type SyncIoDependencies } from '../detectors/sync-io'
import { ThreadPool } from '../detectors/thread-pool'
import { getIdleMs, now, toEpochTime } from '../instrumentation/clock'
import { type Hooks, startHooks } from '../instrumentation/context/hooks'
import { refreshTracingApi } from '../instrumentation/context/trace'
import { checkClocks, getInspectorPort, readHeap, watchSleep } from '../instrumentation/environment'
import { runSafely } from '../instrumentation/failure'
import { GcObserver } from '../instrumentation/loop/gc-observer'
import { type Beat, Heartbeat } from '../instrumentation/loop/heartbeat'
import type { Recorder } from '../instrumentation/loop/recorder'
import { getThreadDirectory, ThreadClock } from '../instrumentation/loop/thread-clock'
import type { SyncCalls } from '../instrumentation/patches/sync-calls'
import { patchSyncDrivers } from '../instrumentation/patches/sync-drivers'
import { Flag, type SharedState, Time } from '../instrumentation/shared-state'
import type { StackResolver } from '../instrumentation/stacks/stack-resolver'
import { readPoolSize } from '../instrumentation/thread-pool-size'
import { formatMs } from '../model/format'
import type { Watchdog } from '../watchdog/watchdog'

export interface SessionDependencies
  extends Pick<StallDetectorDependencies, 'limits' | 'onWork'>,
    Pick<SyncIoDependencies, 'getCallListener'> {
  shared: SharedState
  recorder: Recorder
  syncCalls: SyncCalls
  resolver: StackResolver
  watchdog: Watchdog
  ownScope: AsyncResource
  /** Whatever else lasts as long as a session. */
  extensions: (() => Disposable)[]
  emit: Emit
  warn(message: string): void
  /** Returns whether the next beat is needed soon. */
  onBeat(observation: Observation): boolean
  onTick(interval: IntervalStats): void
}

const TICK_MS = 1000
const SELF_WARNING_INTERVAL_MS = 60_000

export class Session implements Disposable {
  readonly stats = new LoopStats()
  readonly heartbeat: Heartbeat
  readonly stalls: StallDetector
  readonly syncIo: SyncIo
  readonly threadPool: ThreadPool
  readonly gcObserver: GcObserver
  readonly #dependencies: SessionDependencies
  readonly #detectors: Detector[] = []
  readonly #hooks: Hooks
  readonly #builder: TraceBuilder
  readonly #sampleRouter: SampleRouter
  readonly #resources: DisposableStack
  #tickTime = now()
  #selfWarningTime = -Infinity
  readonly #profilerPauses: { end: number; ms: number }[] = []

  /** When a part cannot start, those before it are stopped again, and this throws. */
  constructor(dependencies: SessionDependencies) {
    const { shared, recorder, syncCalls, resolver, watchdog, ownScope, extensions } = dependencies
    this.#dependencies = dependencies
    checkClocks()
    this.#refreshEnvironment()
    using resources = new DisposableStack()
    const clock = resources.use(new ThreadClock(getThreadDirectory(), true, { readsOtherThreads: true }))
    this.gcObserver = resources.use(new GcObserver())
    this.heartbeat = resources.use(new Heartbeat({ shared, recorder, ownScope, onBeat: (beat) => this.#onBeat(beat) }))
    resources.use(recorder.start(clock, (time) => this.heartbeat.wake(time)))
    this.#hooks = resources.use(startHooks(recorder, shared, ownScope))
    for (const start of [...extensions, () => syncCalls.start(), patchSyncDrivers]) resources.use(start())

    const services = {
      ...dependencies,
      now,
      getIdleMs,
      toEpochTime,
      readPoolSize,
      gcObserver: this.gcObserver,
      requests: recorder.requests,
      addResourceWatcher: this.#hooks.addResourceWatcher,
      getSleptMs: watchSleep(),
      resolveStack: resolver.resolve.bind(resolver),
      countInFlight: () => recorder.requests.listInFlight().length,
      hasPostedUntil: (time: number) => watchdog.hasPostedUntil(time),
      onUsage: (usage: BeatUsage) => this.#onUsage(usage),
      readEnvironment: (start: number) => ({
        heap: readHeap(),
        hasSchedulerStats: clock.hasSchedulerStats,
        hasTimekeeper: watchdog.hasTimekeeper,
        isDebuggerAttached: getInspectorPort() !== 0 && shared.times[Time.NoDebugger] < start
      })
    }
    const emit: Emit = (finding, owner) => {
      this.stats.onFinding(finding)
      dependencies.emit(finding, owner)
    }
    const addDetector = <Part extends Detector>(detector: Part): Part => {
      this.#detectors.push(detector)
      return resources.adopt(detector, () => detector.stop?.())
    }
    this.#builder = resources.use(new TraceBuilder(services))
    this.#sampleRouter = new SampleRouter(resolver, (route, sample) => this.stats.addSample(route, sample))
    this.stalls = addDetector(new StallDetector({ ...services, builder: this.#builder }, emit))
    this.syncIo = addDetector(new SyncIo(services, emit))
    this.threadPool = addDetector(new ThreadPool(services, emit))
    addDetector(new SocketChurn(services, emit))
    addDetector(createSleepDetector(services, emit))
    this.#resources = resources.move()
  }

  /** When the oldest event that is not yet reported began. */
  get pendingSince(): number {
    return Math.min(this.stalls.pendingSince ?? Infinity, this.syncIo.pendingSince ?? Infinity)
  }

  /** The user requested this pause, so it does not count towards the warning about slow reporting. */
  addProfilerPause(ms: number): void {
    this.#profilerPauses.push({ end: now(), ms })
  }

  /** Takes in what the watchdog has posted. */
  receive(): void {
    for (const { samples = [], freeze, frames } of this.#dependencies.watchdog.receive()) {
      this.#builder.add(samples, freeze)
      this.#sampleRouter.addSamples(samples)
      if (frames !== undefined) this.#dependencies.resolver.addResolved(frames)
    }
  }

  /** Ends the beat now, and reports all that is pending. For the last moments, when the loop may not run again. */
  flush(): void {
    const { resolver, watchdog } = this.#dependencies
    const beat = this.heartbeat.takeBeat()
    this.#observe(beat)
    if (this.stalls.pendingSince !== undefined) watchdog.waitUntilPosted(beat.end)
    this.receive()
    resolver.remote = undefined
    for (const detector of this.#detectors) runSafely(() => detector.flush?.())
    resolver.remote = watchdog
  }

  [Symbol.dispose](): void {
    this.#resources.dispose()
  }

  #observe(beat: Beat): { observation: Observation; isPending: boolean } {
    const { recorder, syncCalls, limits } = this.#dependencies
    const observation = { ...beat, ...recorder.drain(beat, limits.minThresholdMs), calls: syncCalls.drain() }
    this.#sampleRouter.addRanges(observation.sampledRanges)
    this.receive()
    const pending = [this.#sampleRouter, ...this.#detectors].filter((each) => runSafely(() => each.beat?.(observation)))
    return { observation, isPending: pending.length > 0 }
  }

  #onBeat(beat: Beat): boolean {
    this.#hooks.refresh()
    const { observation, isPending } = this.#observe(beat)
    const isMonitorPending = this.#dependencies.onBeat(observation)
    if (beat.end - this.#tickTime >= TICK_MS) this.#tick(beat.end)
    return isPending || isMonitorPending
  }

  #onUsage(usage: BeatUsage): void {
    const { end } = usage
    let { selfMs = 0 } = usage
    while ((this.#profilerPauses[0]?.end ?? Infinity) <= end) selfMs -= this.#profilerPauses.shift()?.ms ?? 0
    this.stats.addBeat(usage)
    this.#dependencies.shared.flags[Flag.Profiling] = Number(this.stats.isProfiling)
    if (selfMs <= this.#dependencies.limits.thresholdMs || end - this.#selfWarningTime < SELF_WARNING_INTERVAL_MS)
      return
    this.#selfWarningTime = end
    this.#dependencies.warn(
      `reporting blocked the event loop for ${formatMs(selfMs)}. That includes the logger, onFinding and onAlert.`
    )
  }

  #tick(time: number): void {
    this.#tickTime = time
    this.#refreshEnvironment()
    const interval = this.stats.tick(time, this.gcObserver.takeTotals())
    for (const detector of this.#detectors) runSafely(() => detector.tick?.(interval))
    this.#dependencies.onTick(interval)
  }

  /** These can change while the app runs. */
  #refreshEnvironment(): void {
    refreshTracingApi()
    this.#dependencies.shared.flags[Flag.InspectorPort] = getInspectorPort()
  }
}
