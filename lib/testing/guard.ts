// Collects the violations of the requests and jobs of one test, or of one test process.

import { isAllowed } from '../analysis/allow'
import type { ClassifiedPart } from '../analysis/classify-stall'
import { createFinding } from '../analysis/create-finding'
import { describeBlock, selectStacks } from '../analysis/describe-block'
import type { Owner } from '../instrumentation/context/owner'
import type { SyncCall } from '../instrumentation/stacks/call-sites'
import type { Finding } from '../model/finding'
import type { WeightedStack } from '../model/stall-trace'
import type { App } from '../runtime/app'
import type { Probe } from '../runtime/probe'
import type { Baseline } from './baseline'
import { findOverrun } from './budget'
import { getPluginAllowRules, getWatchedApps, waitForMonitor } from './monitor-access'
import { DEFAULT_BUDGET_MS, type GuardSettings } from './options'
import { pollUntil } from './poll'
import { Problems, type Violation } from './problems'
import { isTestRunnerCall } from './runners'
import { type Test, testRegistry } from './test-registry'

/** Selects the requests and jobs that a guard checks. */
export interface Scope {
  /** Called when `owner` begins, in the async context that started it. */
  includesOwner(owner: Owner): boolean
  /** Called for each finding. Returns true while another guard checks `owner`. */
  isDelegated?(owner: Owner): boolean
  /** The guard spans several tests, so each problem records its test. */
  tracksTests?: boolean
}

/** A query that the route did not await may still release its connection within this time. */
const RELEASE_TIMEOUT_MS = 2000

/** A job's finding has no `uncertain` field: it omits `operation` instead. */
function createViolation(
  finding: Finding,
  { route: { name }, isRequest }: Owner,
  samples?: WeightedStack[]
): Violation {
  if (isRequest) return { finding, samples, isUncertain: finding.request?.uncertain === true }
  return { finding: { ...finding, operation: name.operation }, samples, isUncertain: finding.operation === undefined }
}

export class Guard implements Probe {
  readonly minWorkMs: number
  readonly problems = new Problems()
  readonly counts = { requests: 0, jobs: 0 }
  /** Called on a pool deadlock, because the deadlocked request may never end. */
  onDeadlock = (): void => {}
  readonly #options: Partial<GuardSettings>
  readonly #scope: Scope
  readonly #baseline: Baseline | undefined
  readonly #budgets = new WeakMap<Owner, number>()
  readonly #testsByOwner = new WeakMap<Owner, Test | undefined>()
  readonly #ownersWithLeaks = new WeakSet<Owner>()

  constructor(options: Partial<GuardSettings>, scope: Scope, baseline?: Baseline) {
    this.minWorkMs = options.budgetMs ?? DEFAULT_BUDGET_MS
    this.#options = options
    this.#scope = scope
    this.#baseline = baseline
  }

  get hasChecked(): boolean {
    return this.counts.requests + this.counts.jobs > 0
  }

  get countsModuleLoading(): boolean {
    return this.#options.countModuleLoading === true
  }

  isChecking(owner: Owner): boolean {
    return this.#budgets.has(owner) && this.#scope.isDelegated?.(owner) !== true
  }

  onBegin(owner: Owner): void {
    if (!this.#scope.includesOwner(owner)) return
    this.#budgets.set(owner, this.#options.budgetMs ?? owner.route.ownThresholdMs ?? DEFAULT_BUDGET_MS)
    if (this.#scope.tracksTests) this.#testsByOwner.set(owner, testRegistry.findTest(owner))
    this.counts[owner.isRequest ? 'requests' : 'jobs']++
    const baseline = this.#baseline
    if (baseline === undefined) return
    // A request's operation name is assigned after it begins.
    if (owner.response === undefined) baseline.recordRequest(owner.route.name)
    else owner.response.once('finish', () => baseline.recordRequest(owner.route.name))
  }

  /** Short calls by dependencies are not exempt here, because their duration depends on the machine. */
  onSyncCall(call: SyncCall, finding: Finding): void {
    if (!this.isChecking(call.owner) || isTestRunnerCall(call.stack)) return
    const isWait = call.kind === 'wait'
    this.#recordFinding(
      isWait ? createFinding({ ...finding, cause: 'sync-wait', advice: undefined }) : finding,
      call.owner
    )
  }

  onWork(part: ClassifiedPart, owner: Owner): void {
    const budgetMs = this.#budgets.get(owner)
    if (budgetMs === undefined || !this.isChecking(owner)) return
    const overrun = findOverrun(part, { ...this.#options, budgetMs })
    if (overrun === undefined) return
    const { block, context } = overrun
    this.#recordFinding(createFinding(describeBlock(block, context)), owner, selectStacks(context, block.durationMs))
  }

  onFinding(finding: Finding, owner: Owner | undefined): void {
    if (finding.deadlock && owner !== undefined && this.isChecking(owner) && this.#recordFinding(finding, owner))
      this.onDeadlock()
  }

  /** Resolves when all pending findings are recorded, and pooled connections are released or have timed out. */
  async waitForFindings(instances: Iterable<App>): Promise<void> {
    await waitForMonitor()
    const apps = [...instances]
    if (this.#findLeaks(apps).length === 0) return
    const hasNewLeak = () =>
      this.#findLeaks(apps).some(
        ({ finding, owner }) =>
          !this.#isAllowed(finding, owner) && !this.#baseline?.matchViolation(createViolation(finding, owner)).isKnown
      )
    await pollUntil(() => !hasNewLeak(), RELEASE_TIMEOUT_MS)
    this.recordLeaks(apps)
    await waitForMonitor()
  }

  recordLeaks(instances: App[] = getWatchedApps()): void {
    const leaks = this.#findLeaks(instances)
    for (const { finding, owner } of leaks) this.#recordFinding(finding, owner)
    for (const { owner } of leaks) this.#ownersWithLeaks.add(owner)
  }

  /** A connection held by an open request, such as a streaming reply, is not a leak. */
  #findLeaks(instances: App[]) {
    return instances
      .flatMap(({ pools }) => pools.unreturned())
      .filter(({ owner }) => this.isChecking(owner) && !owner.isOpen && !this.#ownersWithLeaks.has(owner))
  }

  #isAllowed(finding: Finding, owner: Owner): boolean {
    return isAllowed(finding, this.#options.allow ?? []) || isAllowed(finding, getPluginAllowRules(owner))
  }

  /** Returns true if `finding` is neither allowed nor in the baseline. */
  #recordFinding(finding: Finding, owner: Owner, samples?: WeightedStack[]): boolean {
    const violation = createViolation(finding, owner, samples)
    if (this.#isAllowed(violation.finding, owner)) return false
    const { isKnown, grownFromMs } = this.#baseline?.matchViolation(violation) ?? {}
    if (this.#options.updatesBaseline) this.#baseline?.addViolation(violation)
    if (isKnown) return false
    const { isUncertain } = violation
    this.problems.add({ finding: violation.finding, isUncertain, grownFromMs }, this.#testsByOwner.get(owner))
    return true
  }
}
