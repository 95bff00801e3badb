import { type AlertEvidence, type Charge, getCharges, mergeCharges, rankCulprits } from '../analysis/alert-culprits'
import {
  type Aggregate,
  type AlertState,
  getNextState,
  getSustainedLevel,
  getSustainedShare,
  QUIET,
  selectWindow
} from '../analysis/alert-state'
import { ALERT_NAMES, type Alert, type AlertName, type DescribedAlert } from '../model/alert'
import { ALERT_DEFAULTS, type AlertOptions, type AlertSettings } from '../model/alert-options'
import { type Finding, FORMAT_VERSION } from '../model/finding'
import { round, sumBy } from '../model/math'
import type { Detector } from './detector'
import type { IntervalStats } from './loop-stats'
import { RouteTotals, summarizeRoute } from './route-totals'

export interface AlertDependencies {
  getOptions(): AlertOptions | undefined
  getEpochTime(): number
  getThreadPoolWaitMs(): number
  getPoolWaitMs(): number
  formatMessage(alert: Alert, isDisabled: boolean): string
}

interface AlertSample {
  ms: number
  values: Record<AlertName, number>
  interval: IntervalStats
  /** From the interval's findings. */
  charges: Charge[]
}

const RULES: Record<AlertName, { option: Exclude<keyof AlertSettings, 'windowMs'>; aggregate: Aggregate }> = {
  lag: { option: 'lagMs', aggregate: getSustainedLevel },
  utilization: { option: 'utilization', aggregate: getSustainedShare },
  blocked: { option: 'blockedShare', aggregate: getSustainedShare },
  threadpool: { option: 'threadPoolWaitMs', aggregate: getSustainedLevel },
  pool: { option: 'poolWaitMs', aggregate: getSustainedLevel }
}

/** For each interval. Anything past these had too little of it to be a culprit. */
const MAX_CHARGES = 20

/** One Fastify instance's alerts. */
export class Alerts implements Detector {
  readonly #dependencies: AlertDependencies
  readonly #emit: (alert: DescribedAlert) => void
  readonly #firing = new Map<AlertName, { state: AlertState; alert: DescribedAlert }>()
  #samples: AlertSample[] = []
  #charges: Charge[] = []

  constructor(dependencies: AlertDependencies, emit: (alert: DescribedAlert) => void) {
    this.#dependencies = dependencies
    this.#emit = emit
  }

  onFinding(finding: Finding): void {
    const charges = getCharges(finding)
    if (charges.length > 0) this.#charges = mergeCharges([...this.#charges, ...charges]).slice(0, MAX_CHARGES)
  }

  tick(interval: IntervalStats): void {
    const options = this.#dependencies.getOptions()
    const settings = { ...ALERT_DEFAULTS, ...options }
    const sample = this.#createSample(interval)
    const samples = [...this.#samples, sample]
    // Should they be enabled again, they do not evaluate the time before.
    this.#samples = options === false ? [] : samples.slice(-selectWindow(samples, settings.windowMs).length)
    for (const name of ALERT_NAMES) {
      const threshold = options !== false && settings[RULES[name].option]
      if (threshold === false) this.#disable(name)
      else this.#evaluate(name, sample.ms, threshold, settings.windowMs)
    }
  }

  listFiring(): DescribedAlert[] {
    return Array.from(this.#firing.values(), ({ alert }) => alert)
  }

  #createSample(interval: IntervalStats): AlertSample {
    const { getThreadPoolWaitMs, getPoolWaitMs } = this.#dependencies
    const { durationMs, busyMs, blockedMs, stoppedMs, lag, routes } = interval
    const ms = Math.max(1, durationMs)
    const excludeStopped = (waitMs: number) => Math.max(0, waitMs - stoppedMs)
    const values = {
      lag: excludeStopped(lag.p99Ms),
      utilization: Math.min(1, busyMs / ms),
      // Above 1 when a long burst was reported just after its own interval.
      blocked: blockedMs / ms,
      threadpool: excludeStopped(getThreadPoolWaitMs()),
      pool: excludeStopped(getPoolWaitMs())
    }
    const retained = { ...interval, lagValuesMs: [], routes: routes.slice(0, MAX_CHARGES) }
    return { ms, values, interval: retained, charges: this.#charges.splice(0) }
  }

  #evaluate(name: AlertName, elapsedMs: number, threshold: number, windowMs: number): void {
    const readings = this.#samples.map(({ ms, values }) => ({ ms, value: values[name] }))
    const value = round(RULES[name].aggregate(readings, windowMs), 4)
    const previous = this.#firing.get(name)
    const state = getNextState(previous?.state ?? QUIET, { ms: elapsedMs, value }, threshold, windowMs)
    if (previous === undefined && !state.isFiring) return

    const time = this.#dependencies.getEpochTime()
    const since = previous?.alert.since ?? time
    // While it recovers, an alert keeps the culprits that fired it.
    const { culprits, gc } = previous && value <= threshold ? previous.alert : rankCulprits(name, this.#getEvidence())
    const facts = { version: FORMAT_VERSION, name, since, value, threshold, culprits, ...(gc && { gc }) } as const
    const alert = this.#describe({ ...facts, state: 'firing', time: since })
    if (state.isFiring) this.#firing.set(name, { state, alert })
    else this.#firing.delete(name)
    if (previous === undefined) this.#emit(alert)
    else if (!state.isFiring) this.#emit(this.#describe({ ...facts, state: 'resolved', time }))
  }

  /** An alert that `configure()` disables resolves, or its incident would stay open for ever. */
  #disable(name: AlertName): void {
    const alert = this.#firing.get(name)?.alert
    if (alert === undefined) return
    this.#firing.delete(name)
    this.#emit(this.#describe({ ...alert, state: 'resolved', time: this.#dependencies.getEpochTime() }, true))
  }

  #describe(alert: Alert, isDisabled = false): DescribedAlert {
    return { ...alert, message: this.#dependencies.formatMessage(alert, isDisabled) }
  }

  #getEvidence(): AlertEvidence {
    const intervals = this.#samples.map(({ interval }) => interval)
    const routes = new RouteTotals().addAll(intervals.flatMap(({ routes, background }) => [...routes, ...background]))
    return {
      charges: this.#samples.flatMap(({ charges }) => charges),
      routes: routes.list().slice(0, MAX_CHARGES).map(summarizeRoute),
      busyMs: sumBy(intervals, ({ busyMs }) => busyMs),
      lagMs: sumBy(this.#samples, ({ values }) => values.lag),
      gc: { count: sumBy(intervals, ({ gc }) => gc.count), totalMs: round(sumBy(intervals, ({ gc }) => gc.totalMs)) }
    }
  }
}
