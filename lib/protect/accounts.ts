// Maps each request or job to the account in whose queue it waits, and charges measured loop time to that account.

import type { Route } from '../instrumentation/context/owner'
import type { Finding } from '../model/finding'
import { CostEstimator } from './cost-estimator'
import type { Flow } from './wait-estimator'

/** Queueing costs a few turns of the loop, which is a small fraction of a request from this cost on. */
const MIN_QUEUED_COST_MS = 1
/** A client can choose operation names, so a name shares its route's "(other)" account until it has this many samples. */
const MIN_OPERATION_SAMPLES = 3
/** This much of a route's latest loop time decides whether its requests wait before or after parsing. */
const PARSING_WINDOW_MS = 500

/** One route, operation or kind of job. */
export class Account implements Flow {
  readonly estimator = new CostEstimator()
  /** The account under which its latest request was scheduled. That one is charged too. */
  scheduledAs: Account = this
  totalMs = 0
  /** Source location of its latest stall. */
  location: Pick<Finding, 'origin' | 'library'> | undefined
  /** Present for a route that has operations: its recent loop time, and the part spent before they were named. */
  parsing: { ms: number; totalMs: number } | undefined

  constructor(readonly route: Route) {}

  get costMs(): number {
    return this.estimator.robustMeanMs
  }

  get isCostly(): boolean {
    return this.estimator.meanMs >= MIN_QUEUED_COST_MS
  }

  /** An operation's name is known only after parsing, which is too late if most of the time is spent there. */
  get isScheduledByOperation(): boolean {
    return this.parsing !== undefined && this.parsing.ms <= this.parsing.totalMs / 2
  }

  countStart(): void {
    this.estimator.startCount++
  }
}

export class Accounts {
  readonly #getGroupRoute: (base: Route | undefined) => Route
  /** Bounded, because the number of routes and of operations that are counted by name is. */
  readonly #byRoute = new Map<Route, Account>()

  constructor(getGroupRoute: (base: Route | undefined) => Route) {
    this.#getGroupRoute = getGroupRoute
  }

  get({ countedAs }: Route): Account {
    return this.#byRoute.getOrInsertComputed(countedAs, this.#create)
  }

  values(): Iterable<Account> {
    return this.#byRoute.values()
  }

  /**
   * Returns the account for a request at one of its two scheduling points, or undefined if it is scheduled at the other.
   * @param parsingMs The request's loop time when the `operation` option was called. Undefined on arrival.
   */
  resolveRequest(route: Route, parsingMs: number | undefined): Account | undefined {
    const base = this.get(route.base ?? route)
    if (parsingMs === undefined) return base.isScheduledByOperation ? undefined : base
    // Read first: this is the value that applied on arrival.
    const { isScheduledByOperation } = base
    if (route.base !== undefined) base.parsing ??= { ms: 0, totalMs: 0 }
    if (base.parsing !== undefined) base.parsing.ms += parsingMs
    if (route.base === undefined) return isScheduledByOperation ? base : undefined
    if (isScheduledByOperation) return this.resolveOperation(route)
    this.get(route).scheduledAs = base
    this.get(route).countStart()
    return undefined
  }

  resolveOperation(route: Route): Account {
    const account = this.get(route)
    const isKnown = account.estimator.sampleCount >= MIN_OPERATION_SAMPLES
    // The app names its jobs, so each kind has its own account at once.
    account.scheduledAs = isKnown || route.base === undefined ? account : this.get(this.#getGroupRoute(route.base))
    return account.scheduledAs
  }

  /** Returns the account under which the work was scheduled. */
  charge(route: Route, ms: number): Account {
    const account = this.get(route)
    for (const charged of new Set([account, account.scheduledAs])) {
      charged.estimator.record(ms)
      charged.totalMs += ms
    }
    const { parsing } = this.get(route.base ?? route)
    if (parsing !== undefined) {
      const scale = Math.min(1, PARSING_WINDOW_MS / Math.max(parsing.totalMs + ms, parsing.ms))
      parsing.totalMs = (parsing.totalMs + ms) * scale
      parsing.ms *= scale
    }
    return account.scheduledAs
  }

  readonly #create = (route: Route): Account => {
    const account = new Account(route)
    // An operation that is named only when its handler starts was scheduled as its route.
    if (route.base !== undefined) account.scheduledAs = this.get(route.base)
    return account
  }
}
