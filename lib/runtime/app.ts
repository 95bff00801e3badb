import { isAllowed } from '../analysis/allow'
import { Alerts } from '../detectors/alerts'
import type { Detector } from '../detectors/detector'
import { Summaries } from '../detectors/summaries'
import { getEpochTime } from '../instrumentation/clock'
import { Route } from '../instrumentation/context/owner'
import { runSafely } from '../instrumentation/failure'
import type { Recorder } from '../instrumentation/loop/recorder'
import type { Finding, WorkName } from '../model/finding'
import { applyChanges, DEFAULTS, type LoopwatchChanges, type LoopwatchOptions, type Settings } from '../model/options'
import type { NewCounts } from '../model/protect'
import type { Snapshot } from '../model/snapshot'
import type { Limits } from '../model/stall-trace'
import { Pools } from '../pools/pools'
import type { PoolRegistry } from '../pools/registry'
import { Protection } from '../protect/protection'
import { createCallbackReporter } from '../reporters/callbacks'
import { type HostLogger, LevelledLogger } from '../reporters/levelled-logger'
import { Log } from '../reporters/log'
import type { Logger } from '../reporters/log-line'
import { formatAlertMessage } from '../reporters/messages/alert'
import { createMutableLogger } from '../reporters/muting'
import { RecentFindings } from '../reporters/recent-findings'
import type { Reporter } from '../reporters/reporter'
import { Operations, OTHER_OPERATION } from './operations'

/** What we need of a Fastify instance. */
export interface Host {
  /** Absent when its logger is off. */
  logger: HostLogger | undefined
  requestIdKey: string
  isPreloaded?: boolean
  countConnections(): number
}

/** What an app needs of the monitor. */
export interface Thread {
  readonly recorder: Recorder
  readonly pools: PoolRegistry
  readonly apps: { hasOperations: boolean }
  getThreadPoolWaitMs(): number
  countPacing(counts: NewCounts): void
  /** A threshold has changed. */
  applyLimits(): void
}

const MAX_FAILURES_LOGGED = 10

let lastId = 0

/** One Fastify instance's settings, and the detectors and reporters that it has to itself. */
export class App {
  readonly id = ++lastId
  settings: Settings
  isWatching = false
  /** Of the routes that set their own. */
  minRouteThresholdMs = Infinity
  readonly recorder: Recorder
  readonly logger: Logger
  /** The same, also while the test guard mutes the log. */
  readonly levelledLogger: LevelledLogger
  readonly pools: Pools
  readonly alerts: Alerts
  readonly summaries: Summaries
  readonly operations = new Operations((name, base) => this.#createOperation(name, base))
  readonly protection: Protection
  readonly recent = new RecentFindings()
  readonly detectors: Detector[]
  readonly reporters: Reporter[]
  readonly #host: Host
  readonly #thread: Thread
  /** Without operations and jobs, which come and go. */
  readonly #routes: Route[] = []
  readonly #failures = new Set<string>()

  constructor(options: LoopwatchOptions, host: Host, thread: Thread) {
    this.settings = { ...DEFAULTS, ...options }
    this.recorder = thread.recorder
    this.#host = host
    this.#thread = thread
    thread.apps.hasOperations ||= options.operation !== undefined
    this.levelledLogger = new LevelledLogger(host.logger, options.logLevel)
    this.logger = createMutableLogger(this.levelledLogger)
    this.pools = new Pools(thread.pools, this.id)
    this.alerts = new Alerts(
      {
        getOptions: () => this.settings.alerts,
        getEpochTime,
        getThreadPoolWaitMs: thread.getThreadPoolWaitMs,
        getPoolWaitMs: () => this.pools.recentWaitMs,
        formatMessage: formatAlertMessage
      },
      (alert) => this.callEach(this.reporters, (reporter) => reporter.alert?.(alert))
    )
    this.summaries = new Summaries(
      { appId: this.id, getEpochTime, getIntervalMs: () => this.settings.summaryIntervalMs },
      (summary) => this.callEach(this.reporters, (reporter) => reporter.summary?.(summary))
    )
    this.protection = new Protection({
      appId: this.id,
      getLoopTime: (owner) => thread.recorder.getLoopTime(owner),
      createRoute: (name, base) => this.#createOperation(name, base),
      runAs: thread.recorder.runAs.bind(thread.recorder),
      getGroupRoute: (base) => this.operations.getRoute(base, OTHER_OPERATION),
      onPacing: (pacing) => this.callEach(this.reporters, (reporter) => reporter.pacing?.(pacing)),
      onCounts: (counts) => thread.countPacing(counts),
      onFailure: this.logFailure
    })
    this.protection.configure(this.settings.protect)
    this.detectors = [this.alerts, this.summaries, this.protection]
    this.reporters = [
      new Log(this.logger, host.requestIdKey, host.isPreloaded),
      this.recent,
      createCallbackReporter(() => this.settings, this.logFailure)
    ]
  }

  /** A hang is never shorter than the block threshold. */
  getLimits(thresholdMs = this.settings.thresholdMs): Limits {
    return { thresholdMs, hangMs: Math.max(this.settings.hangMs, thresholdMs) }
  }

  createRoute(name: WorkName, ownThresholdMs?: number): Route {
    const thresholdMs = ownThresholdMs ?? this.settings.thresholdMs
    if (ownThresholdMs !== undefined && thresholdMs < this.minRouteThresholdMs) {
      this.minRouteThresholdMs = thresholdMs
      this.#thread.applyLimits()
    }
    const label = { name, ...this.getLimits(thresholdMs), requestIdKey: this.#host.requestIdKey }
    const route = Object.assign(new Route(label, this.id), { ownThresholdMs })
    if (name.operation === undefined) this.#routes.push(route)
    return route
  }

  configure(changes: LoopwatchChanges): void {
    this.levelledLogger.setLevel(changes.logLevel)
    this.settings = applyChanges(this.settings, changes)
    this.#thread.apps.hasOperations ||= changes.operation !== undefined
    for (const route of [...this.#routes, ...this.operations.routes()])
      route.setLimits(this.getLimits(route.ownThresholdMs))
    this.#thread.applyLimits()
    this.protection.configure(this.settings.protect)
  }

  #createOperation(name: WorkName, base: Route | undefined): Route {
    return Object.assign(this.createRoute(name, base?.ownThresholdMs), { base, declaration: base?.declaration })
  }

  /** Time that is no one route's is found by the least threshold of all apps, which may be below this one's. */
  accepts(finding: Finding): boolean {
    const { kind, request, operation, durationMs } = finding
    if (kind === 'sync-io') return !isAllowed(finding, this.settings.allow)
    const isUnowned = (request ?? operation) === undefined && (kind === 'block' || kind === 'pause')
    return !isUnowned || durationMs >= this.settings.thresholdMs
  }

  getConnections(): Snapshot['connections'] {
    return { open: this.#host.countConnections(), ...this.recorder.requests.countLongLived(this.id) }
  }

  /** The failure of one does not skip the others. */
  callEach<Part>(parts: Part[], work: (part: Part) => unknown): void {
    for (const part of parts) runSafely(() => work(part), undefined, this.logFailure)
  }

  warn(message: string): void {
    runSafely(() => this.logger.warn({}, `fastify-loopwatch: ${message}`))
  }

  /** Each distinct failure is logged once. */
  readonly logFailure = (err: unknown, what = 'fastify-loopwatch'): void => {
    try {
      const key = `${what} ${String(err)}`
      if (this.#failures.has(key) || this.#failures.size >= MAX_FAILURES_LOGGED) return
      this.#failures.add(key)
      this.levelledLogger.error({ err }, `${what} failed. The app is not affected.`)
    } catch {
      // The logger is what failed, so there is nowhere left to say so.
    }
  }
}
