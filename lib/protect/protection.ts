// One app's `protect`, on or off. If any of it fails, every waiting task starts and its state is reset.

import type { Detector, Observation } from '../detectors/detector'
import { clearTimeout, getEventCount, getLoopCount, now, setImmediate, setTimeout } from '../instrumentation/clock'
import { type Owner, type Route, SELF } from '../instrumentation/context/owner'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import type { Finding, WorkName } from '../model/finding'
import type { Pacing } from '../model/protect'
import { type ProtectOptions, resolveProtectSettings } from '../model/protect-options'
import type { EventLoop } from './dispatcher'
import { Pacer, type PacerDependencies } from './pacer'

export interface ProtectionDependencies extends Omit<PacerDependencies, 'loop' | 'isSchedulable'> {
  appId: number
  /** Milliseconds of loop time that a request or job has used so far, including the current callback. */
  getLoopTime(owner: Owner): number
  runAs<Result>(owner: Owner, work: () => Result): Result
  createRoute(name: WorkName, base: Route): Route
}

/** The operation under which the time of rejected requests is counted. */
const REJECTED_OPERATION = '(rejected)'

const createEventLoop = ({ runAs }: ProtectionDependencies): EventLoop => ({
  now,
  getEventCount,
  getLoopCount,
  // The immediate would otherwise belong to the request that scheduled it.
  setImmediate: (callback) =>
    getCurrentOwner() === SELF ? setImmediate(callback) : runAs(SELF, () => setImmediate(callback)),
  startTimer(callback, delayMs) {
    const timer = setTimeout(callback, delayMs)
    return () => clearTimeout(timer)
  }
})

export class Protection implements Detector {
  /** Undefined while `protect` is off. */
  pacer: Pacer | undefined
  /** Routes with `protect: false`. */
  readonly exempt = new WeakSet<Route>()
  readonly getLoopTime: ProtectionDependencies['getLoopTime']
  readonly #dependencies: ProtectionDependencies
  readonly #rejectionRoutes = new Map<Route, Route>()
  #options: ProtectOptions | undefined
  #isClosed = false

  constructor(dependencies: ProtectionDependencies) {
    this.#dependencies = dependencies
    this.getLoopTime = dependencies.getLoopTime
  }

  configure(options: ProtectOptions | undefined): void {
    this.#options = options
    const settings = this.#isClosed ? undefined : resolveProtectSettings(options)
    const { pacer } = this
    if (pacer !== undefined && settings?.dryRun === pacer.settings.dryRun) {
      pacer.settings = settings
      return
    }
    this.pacer =
      settings &&
      new Pacer(settings, {
        ...this.#dependencies,
        loop: createEventLoop(this.#dependencies),
        isSchedulable: (route) => this.isSchedulable(route),
        onFailure: (error) => this.#recover(error)
      })
    pacer?.stop()
  }

  isSchedulable(route: Route): boolean {
    const base = route.base ?? route
    return (
      route.appId === this.#dependencies.appId && !this.exempt.has(base) && this.#rejectionRoutes.get(base) !== route
    )
  }

  /** Rejections take loop time too, which must not count as the cost of the requests that run. */
  getRejectionRoute(route: Route): Route {
    return this.#rejectionRoutes.getOrInsertComputed(route.base ?? route, (base) =>
      this.#dependencies.createRoute({ ...base.name, operation: REJECTED_OPERATION }, base)
    )
  }

  beat(observation: Observation): boolean {
    return this.runGuarded((pacer) => pacer.beat(observation)) ?? false
  }

  onFinding(finding: Finding): void {
    this.runGuarded((pacer) => pacer.recordLocation(finding))
  }

  tick(): void {
    this.runGuarded((pacer) => pacer.reportCounts())
  }

  stop(): void {
    this.#isClosed = true
    this.runGuarded(() => this.configure(false))
  }

  list(): Pacing[] {
    return this.pacer?.list() ?? []
  }

  /** Returns undefined if `protect` is off or `work` throws. */
  runGuarded<Result>(work: (pacer: Pacer) => Result): Result | undefined {
    try {
      return this.pacer && work(this.pacer)
    } catch (error) {
      this.#recover(error)
      return undefined
    }
  }

  #recover(error: unknown): void {
    const { pacer } = this
    this.#dependencies.onFailure(error)
    this.pacer = undefined
    try {
      this.configure(this.#options)
      pacer?.stop()
    } catch (stopError) {
      this.#dependencies.onFailure(stopError)
    }
  }
}
