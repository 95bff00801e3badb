// One for each thread, shared by all its apps. It starts and stops the recording, and passes findings to the reporters.

import { AsyncResource } from 'node:async_hooks'
import { promiseHooks } from 'node:v8'
import type { Observation } from '../detectors/detector'
import type { IntervalStats } from '../detectors/loop-stats'
import { clearTimeout, now, setTimeout, toEpochTime } from '../instrumentation/clock'
import { BACKGROUND, type Owner, SELF } from '../instrumentation/context/owner'
import { getCurrentOwner, ownerStorage } from '../instrumentation/context/ownership'
import { runSafely, setFailureListener } from '../instrumentation/failure'
import { TIMER_JITTER_MS } from '../instrumentation/loop/heartbeat'
import { Recorder } from '../instrumentation/loop/recorder'
import { SyncCalls } from '../instrumentation/patches/sync-calls'
import { openSharedState, Time } from '../instrumentation/shared-state'
import { StackResolver } from '../instrumentation/stacks/stack-resolver'
import { cloneData } from '../model/copy'
import type { CpuProfile } from '../model/cpu-profile'
import type { Delay } from '../model/delay'
import { LoopwatchError } from '../model/errors'
import type { Finding } from '../model/finding'
import { round } from '../model/math'
import type { LoopwatchOptions } from '../model/options'
import type { NewCounts } from '../model/protect'
import { PoolRegistry } from '../pools/registry'
import { channelReporter } from '../reporters/channel'
import { Metrics } from '../reporters/metrics/metrics'
import type { Delivery, Reporter } from '../reporters/reporter'
import { spanReporter } from '../reporters/spans'
import { prepareStderr } from '../reporters/stderr'
import { Watchdog } from '../watchdog/watchdog'
import { App, type Host, type Thread } from './app'
import { Apps } from './apps'
import { logIfDropped } from './dropped-finding'
import type { Probe } from './probe'
import { Profiler } from './profiler'
import { Readings } from './readings'
import { Session } from './session'

/** A test suite builds and closes apps back to back, and starting threads for each would slow it. */
const LINGER_MS = 250
/** The test guard applies its budget to CPU time, so it needs fresher readings of that. */
const PROBE_READING_INTERVAL_MS = 2
const SETTLE_TIMEOUT_MS = 60_000

const getMin = (values: number[]) => values.reduce((min, value) => Math.min(min, value), Infinity)

export class Monitor implements Thread {
  readonly apps = new Apps((id) => this.#forgetApp(id))
  readonly shared = openSharedState()
  readonly recorder = new Recorder(this.shared)
  readonly syncCalls = new SyncCalls(this.recorder, this.shared)
  readonly resolver = new StackResolver()
  readonly pools: PoolRegistry = new PoolRegistry({
    now,
    toEpochTime,
    getCurrentOwner,
    getBeatDueTime: () => this.shared.times[Time.BeatDue] || Infinity,
    runAs: this.recorder.runAs.bind(this.recorder),
    resolveStack: (stack) => this.resolver.resolve(stack),
    needsEveryStack: () => this.hasProbes(),
    emit: (finding, owner, appIds) =>
      this.emit(
        finding,
        owner,
        appIds?.flatMap((id) => this.apps.get(id) ?? [])
      )
  })
  readonly readings = new Readings(this.apps, this.recorder.requests, this.pools, (message) =>
    this.#warnings.push(message)
  )
  /** Whatever else lasts as long as a session. */
  readonly extensions: (() => Disposable)[] = []
  probes: Probe[] = []
  watchdog: Watchdog | undefined
  session: Session | undefined
  readonly #profiler = new Profiler(this.recorder, (ms) => this.session?.addProfilerPause(ms))
  readonly #metrics = new Metrics(this.readings)
  /** The reporters that all apps share. */
  readonly #reporters: Reporter[] = [channelReporter, spanReporter, this.#metrics]
  /** The lowest of any app. */
  readonly #limits = { thresholdMs: Infinity, hangMs: Infinity, minWorkMs: Infinity, minThresholdMs: Infinity }
  readonly #warnings: string[] = []
  readonly #settleRequests: { time: number; done: () => void; keepAlive: NodeJS.Timeout }[] = []
  #ownScope: AsyncResource | undefined
  #stopEarlyHook: Function | undefined
  #lingerTimer: NodeJS.Timeout | undefined
  #hasLoggedDrop = false

  readonly getThreadPoolWaitMs = (): number => this.session?.threadPool.recentWaitMs ?? 0
  readonly hasProbes = (): boolean => this.probes.length > 0

  /** The sampler starts here, so that it is running by the time the app is. */
  add(options: LoopwatchOptions, host: Host, Class = App): App {
    const app = new Class(options, host, this)
    this.apps.add(app)
    this.pools.addApp(app.id)
    clearTimeout(this.#lingerTimer)
    if (this.watchdog !== undefined) return app
    // No request has begun yet, so this context has no request's stores.
    this.#ownScope ??= ownerStorage.run(SELF.context, () => new AsyncResource('loopwatch'))
    // V8 calls a hook after an await only if one was set when the await began, as in a consumer that a plugin starts.
    this.#stopEarlyHook ??= promiseHooks.onBefore(() => {})
    setFailureListener((error, what) => this.apps.watching[0]?.logFailure(error, what))
    prepareStderr()
    this.resolver.remote = this.watchdog = new Watchdog(this.shared, (loss) => this.#warnings.push(loss))
    process.on('exit', this.#onExit).on('uncaughtExceptionMonitor', this.#onUncaughtException)
    return app
  }

  /** An app that cannot be watched runs as it would without us. */
  watch(app: App): void {
    if (this.apps.get(app.id) === undefined) return
    try {
      this.session ??= this.#startSession(app)
    } catch (error) {
      return app.logFailure(error, 'Starting fastify-loopwatch')
    }
    if (!app.isWatching) app.callEach(app.reporters, (reporter) => reporter.start?.())
    app.isWatching = true
    this.applyLimits()
    // Not at registration, since fastify-metrics may clear the registry as it loads.
    const { prometheus } = app.settings
    if (prometheus) runSafely(() => this.#metrics.addRegistry(prometheus), 'Exporting to Prometheus', app.logFailure)
    this.#logWarnings()
  }

  remove(app: App): void {
    this.#profiler.stop(app.id)
    this.pools.removeApp(app.id)
    app.callEach(app.detectors, (detector) => detector.stop?.())
    if (app.isWatching && this.apps.watching.length === 1) this.#flushSession()
    if (app.isWatching) this.#flushSummary(app)
    app.callEach(app.reporters, (reporter) => reporter.flush?.())
    app.isWatching = false
    this.#forgetApp(app.id)
  }

  async captureProfile(app: App, durationMs: number, signal?: AbortSignal): Promise<CpuProfile> {
    if (!app.isWatching) throw new LoopwatchError('LOOPWATCH_ERR_NOT_WATCHING')
    return this.#profiler.capture(app.id, durationMs, signal)
  }

  addProbe(probe: Probe): Disposable {
    const setProbes = (probes: Probe[]) => {
      this.probes = probes
      this.applyLimits()
    }
    setProbes([...this.probes, probe])
    return { [Symbol.dispose]: () => setProbes(this.probes.filter((other) => other !== probe)) }
  }

  /** Registers a request or job. */
  open(owner: Owner): void {
    this.recorder.open(owner)
    for (const probe of this.probes) probe.onBegin(owner)
  }

  /** Calls back once all that has happened so far is reported: at once, unless something still awaits its evidence. */
  settle(done: () => void): void {
    const { session, recorder } = this
    if (session === undefined) return done()
    // The segment that we are called from counts too.
    recorder.split()
    // A stall needs its calls as evidence, so those are left for the next beat.
    const isStalled = recorder.buffer.turnMs > this.#limits.minThresholdMs
    if (!isStalled) recorder.runAs(SELF, () => runSafely(() => session.syncIo.beat({ calls: this.syncCalls.drain() })))
    if (!isStalled && session.pendingSince === Infinity) return done()
    // The heartbeat does not keep the process alive.
    this.#settleRequests.push({ time: now(), done, keepAlive: setTimeout(() => {}, SETTLE_TIMEOUT_MS) })
  }

  applyLimits(): void {
    const [apps, limits, { times }] = [this.apps.watching, this.#limits, this.shared]
    times[Time.ThresholdMs] = limits.thresholdMs = getMin(apps.map(({ settings }) => settings.thresholdMs))
    times[Time.HangMs] = limits.hangMs = getMin(apps.map((app) => app.getLimits().hangMs))
    limits.minWorkMs = getMin(this.probes.map(({ minWorkMs }) => minWorkMs))
    limits.minThresholdMs = getMin([
      limits.thresholdMs,
      limits.minWorkMs,
      ...apps.map((app) => app.minRouteThresholdMs)
    ])
    // A beat that is on time needs no reading but its own.
    const onTimeMs = (this.session?.heartbeat.setMinThreshold(limits.minThresholdMs) ?? 0) + TIMER_JITTER_MS
    this.recorder.buffer.onTimeMs = Math.min(onTimeMs, limits.minThresholdMs)
    this.recorder.readingIntervalMs = Math.min(
      this.hasProbes() ? PROBE_READING_INTERVAL_MS : onTimeMs,
      limits.minThresholdMs
    )
  }

  /** By default it goes to the app whose request or job it names, or else to all. */
  emit(finding: Finding, owner?: Owner, audience = this.#getAudience(owner)): void {
    for (const probe of this.probes) runSafely(() => probe.onFinding(finding, owner))
    const apps = audience.filter((app) => app.accepts(finding))
    if (apps.length === 0) return
    let copy: Finding | undefined
    const delivery: Delivery = {
      owner,
      isLogged: finding.kind === 'hang' && this.watchdog?.hasTimekeeper === true,
      copy: () => (copy ??= cloneData(finding))
    }
    apps[0]?.callEach(this.#reporters, (reporter) => reporter.finding?.(finding, delivery))
    // The loop is shared, so a block may be what fires the alerts of any app.
    for (const app of finding.kind === 'block' ? this.apps.watching : apps)
      app.callEach(app.detectors, (detector) => detector.onFinding?.(finding))
    for (const app of apps) {
      app.callEach(app.reporters, (reporter) => reporter.finding?.(finding, delivery))
      delivery.isLogged ||= app.levelledLogger.accepts('warn')
    }
    if (!delivery.isLogged && !this.hasProbes() && !this.#hasLoggedDrop)
      this.#hasLoggedDrop = logIfDropped(finding, apps)
  }

  countPacing(counts: NewCounts): void {
    this.#notifyReporters((reporter) => reporter.pacingCounts?.(counts))
  }

  getDelay({ delay }: Owner): Delay | undefined {
    if (delay === undefined) return undefined
    this.session?.receive()
    const behind = this.session?.stalls.getBehind(delay.longest, this.syncCalls.sites.calls) ?? delay.longest.behind
    return { ms: round(delay.totalMs), upperBound: true, behind: { ...behind } }
  }

  /** Call it just before the span of a request or job ends. */
  endSpan(owner: Owner): void {
    const { span } = owner
    if (span === undefined) return
    owner.span = undefined
    const [loopMs, delay] = [this.recorder.getLoopTime(owner), this.getDelay(owner)]
    this.#notifyReporters((reporter) => reporter.spanEnd?.(span, loopMs, delay))
  }

  /** Reports all that has happened, without another iteration of the loop. */
  flush(): void {
    this.#flushSession()
    for (const app of this.apps.watching) app.callEach(app.reporters, (reporter) => reporter.flush?.())
  }

  #notifyReporters(notify: (reporter: Reporter) => void): void {
    for (const reporter of this.#reporters) runSafely(() => notify(reporter))
  }

  #flushSession(): void {
    this.recorder.runAs(SELF, () => runSafely(() => this.session?.flush()))
  }

  #flushSummary({ summaries, logFailure }: App): void {
    const { stats, gcObserver } = this.session ?? {}
    if (stats && gcObserver)
      runSafely(() => summaries.finish(stats.getCurrent(now(), gcObserver.totals)), undefined, logFailure)
  }

  #getAudience(owner: Owner | undefined): App[] {
    if (owner === undefined || owner.isBackground) return this.apps.watching
    const app = this.apps.get(owner.route.appId)
    return app === undefined ? [] : [app]
  }

  #startSession(app: App): Session {
    const { shared, recorder, syncCalls, resolver, extensions } = this
    const watchdog = this.watchdog as Watchdog
    this.#removeEarlyHook()
    const session = new Session({
      shared,
      recorder,
      syncCalls,
      resolver,
      watchdog,
      extensions,
      ownScope: this.#ownScope as AsyncResource,
      limits: this.#limits,
      emit: (finding, owner) => this.emit(finding, owner),
      warn: (message) => this.#warnings.push(message),
      onWork: (part, owner) => this.probes.forEach((probe) => probe.onWork(part, owner)),
      getCallListener: () =>
        this.hasProbes()
          ? (call, finding) => this.probes.forEach((probe) => probe.onSyncCall(call, finding))
          : undefined,
      onBeat: (observation) => this.#onBeat(observation),
      onTick: (interval) => this.#onTick(interval)
    })
    this.session = this.readings.session = session
    app.callEach(this.#reporters, (reporter) => reporter.start?.())
    watchdog.startTimekeeper()
    return session
  }

  #stopSession(): void {
    const { session } = this
    if (session === undefined) return
    this.#notifyReporters((reporter) => reporter.stop?.())
    runSafely(() => session[Symbol.dispose]())
    this.session = undefined
    this.#finishSettling(Infinity)
  }

  #removeEarlyHook(): void {
    this.#stopEarlyHook?.()
    this.#stopEarlyHook = undefined
  }

  #forgetApp(appId: number): void {
    if (!this.apps.delete(appId)) return
    this.pools.removeApp(appId)
    this.recorder.requests.closeAll(appId)
    if (this.apps.watching.length === 0) this.#stopSession()
    this.applyLimits()
    if (this.apps.size > 0) return
    this.#removeEarlyHook()
    clearTimeout(this.#lingerTimer)
    this.#lingerTimer = setTimeout(() => {
      this.watchdog?.stop()
      this.resolver.remote = this.watchdog = undefined
      process.off('exit', this.#onExit).off('uncaughtExceptionMonitor', this.#onUncaughtException)
    }, LINGER_MS).unref()
  }

  #onBeat(observation: Observation): boolean {
    runSafely(() => this.pools.beat(observation))
    for (const app of this.apps.watching) app.callEach(app.detectors, (detector) => detector.beat?.(observation))
    this.#finishSettling(Math.min(observation.end, this.session?.pendingSince ?? Infinity))
    return this.#settleRequests.length > 0
  }

  #onTick(interval: IntervalStats): void {
    this.#logWarnings()
    this.recorder.requests.sweep()
    runSafely(() => this.pools.tick(interval))
    for (const app of this.apps.watching)
      app.callEach([...app.reporters, ...app.detectors], (part) => part.tick?.(interval))
    this.#notifyReporters((reporter) => reporter.tick?.(interval))
  }

  #finishSettling(until: number): void {
    while (this.#settleRequests[0] !== undefined && this.#settleRequests[0].time <= until) {
      const { done, keepAlive } = this.#settleRequests[0]
      this.#settleRequests.shift()
      clearTimeout(keepAlive)
      // What follows is the app's code, not ours.
      this.recorder.runAs(BACKGROUND, () => setTimeout(done, 0))
    }
  }

  #logWarnings(): void {
    const [first] = this.#warnings.length > 0 ? this.apps.watching : []
    for (const message of first ? this.#warnings.splice(0) : []) first?.warn(message)
  }

  /** If the app's own handler throws too, Node exits with no `exit` event. */
  readonly #onUncaughtException = (): void => runSafely(() => this.watchdog?.prepareForExit())

  readonly #onExit = (): void => {
    this.flush()
    for (const app of this.apps.watching) this.#flushSummary(app)
    runSafely(() => this.watchdog?.stop())
  }
}

/** A thread has one loop, so this is the package's one instance of state. Everything else is passed its dependencies. */
export const monitor = new Monitor()
