import type { ResolveStack } from '../detectors/call-attribution'
import type { Emit } from '../detectors/detector'
import type { Owner } from '../instrumentation/context/owner'
import { reportFailure, runSafely } from '../instrumentation/failure'
import { RollingHistogram } from '../instrumentation/rolling-histogram'
import { markStack } from '../instrumentation/stacks/stack'
import type { Finding, PoolCounts } from '../model/finding'
import type { PoolSnapshot } from '../model/snapshot'
import type { Ask, PoolReading, Queue, Releaser } from './adapter'
import { type CheckoutListener, PoolCheckout } from './checkout'
import { CheckoutTable } from './checkout-table'
import { LeakDetector } from './leak-detector'
import type { PoolSettings, PoolState } from './pool-state'
import { PoolSizing } from './sizing'
import { StackBudget } from './stack-budget'
import { StarvationDetector } from './starvation-detector'
import type { UnblockedClock } from './unblocked-clock'

const STACK_DEPTH = 24

export interface TrackerDependencies {
  now(): number
  getCurrentOwner(): Owner
  resolveStack: ResolveStack
  runAs<Result>(owner: Owner, callback: () => Result): Result
  /** Whether every checkout must have a stack, as under the test guard. */
  needsEveryStack(): boolean
}

export interface UnreturnedConnection {
  owner: Owner
  finding: Finding
}

/** Follows the pool's current limit, which grows when an HTTP client starts to pipeline. */
class PartitionQueue implements Queue {
  constructor(
    readonly partition: string,
    readonly pool: { partitionLimit: number }
  ) {}

  get limit(): number {
    return this.pool.partitionLimit
  }
}

/** Records the checkouts of one pool. The application's calls only update counts: findings are emitted by `beat()`. */
export class PoolTracker implements CheckoutListener, PoolState {
  readonly table = new CheckoutTable<PoolCheckout>()
  readonly stackBudget = new StackBudget()
  readonly sizing: PoolSizing
  untrackedCount = Infinity
  partitionLimit = Infinity
  readonly resolveStack: ResolveStack
  readonly #read: () => PoolReading
  readonly #dependencies: TrackerDependencies
  readonly #leaks = new LeakDetector(this)
  readonly #starvation = new StarvationDetector(this)
  readonly #waits: RollingHistogram
  readonly #holds: RollingHistogram
  /** Its limit excludes untracked connections. */
  readonly #poolQueue = { limit: Infinity }
  #reading: PoolReading
  #lastSecondWaitMs = 0
  #isOpen = true

  constructor(
    public settings: PoolSettings,
    read: () => PoolReading,
    readonly clock: UnblockedClock,
    readonly emit: Emit,
    dependencies: TrackerDependencies
  ) {
    this.resolveStack = dependencies.resolveStack
    this.#read = read
    this.#dependencies = dependencies
    const time = dependencies.now()
    this.sizing = new PoolSizing(time)
    this.#waits = new RollingHistogram()
    this.#holds = new RollingHistogram()
    this.#reading = read()
    this.#refreshLimits()
  }

  /** The longest recent wait if it exceeds `waitMs`, else 0. In an automatic pool, a slow handshake does not count. */
  get overdueWaitMs(): number {
    if (this.settings.isAutomatic) return this.#starvation.getReportedWaitMs(this.clock.now())
    const waitMs = this.#getRecentWaitMs()
    return waitMs > this.settings.waitMs ? waitMs : 0
  }

  /** For an adapter: the checkout is queued if the waiters and holders ahead of it reach a limit of `counts()`. */
  readonly ask: Ask = ({ caller = this.ask, returnedBy = 'app', partition } = {}) => {
    const checkout = this.beginCheckout(undefined, returnedBy)
    try {
      if (partition !== undefined && this.table.countInPartition(checkout, partition) > this.partitionLimit)
        checkout.queued(new PartitionQueue(partition, this))
      else if (this.table.openCount > this.#poolQueue.limit) checkout.queued(this.#poolQueue)
      this.#captureStack(checkout, caller)
    } catch (error) {
      reportFailure(error)
    }
    return checkout
  }

  /** For a channel observer, which calls `queued()` itself. Without `caller`, no stack is captured. */
  beginCheckout(
    caller: Function | undefined,
    returnedBy: Releaser,
    owner = this.#dependencies.getCurrentOwner()
  ): PoolCheckout {
    const checkout = new PoolCheckout(this, owner, returnedBy)
    if (this.#isOpen) this.table.add(checkout, this.clock.now())
    if (caller !== undefined) this.#captureStack(checkout, caller)
    return checkout
  }

  onQueued(checkout: PoolCheckout, queue: Queue): void {
    this.table.enqueue(checkout, queue)
    this.#recordUsage()
    this.#starvation.onQueued(checkout, queue)
  }

  onAcquired(checkout: PoolCheckout): void {
    const time = this.clock.now()
    this.#endWait(checkout, time)
    this.table.acquire(checkout, time)
    this.#recordUsage()
  }

  onEnded(checkout: PoolCheckout): void {
    const time = this.clock.now()
    if (checkout.state === 'waiting') this.#endWait(checkout, time)
    else this.#holds.record(time - checkout.acquireTime)
    this.table.end(checkout, time)
    this.#leaks.onEnded(checkout, time)
  }

  runAs<Result>(owner: Owner, callback: () => Result): Result {
    const isCurrent = owner === this.#dependencies.getCurrentOwner()
    return isCurrent || !this.#isOpen ? callback() : this.#dependencies.runAs(owner, callback)
  }

  beat(): void {
    const time = this.clock.now()
    this.#leaks.beat(time)
    this.#starvation.beat(time)
  }

  tick(time: number): void {
    this.#lastSecondWaitMs = this.#waits.tick(time).maxMs
    this.#holds.tick(time)
    this.stackBudget.reset()
    this.sizing.tick(time)
    this.#starvation.tick()
    this.#leaks.tick(this.clock.now())
    this.#refreshLimits()
    this.#recordUsage()
  }

  getCounts(): PoolCounts {
    this.#refreshLimits()
    const { held, waiting, partitionCount } = this.table
    const limit = Math.min(this.#reading.limit, this.partitionLimit * Math.max(1, partitionCount))
    return {
      name: this.settings.name,
      ...(limit < Infinity && { limit }),
      used: held.size + this.untrackedCount,
      idle: this.#reading.idle ?? 0,
      waiting: waiting.size
    }
  }

  getSnapshot(): PoolSnapshot {
    const counts = this.getCounts()
    const wait = this.#waits.read()
    // An automatic pool combines all pools of its library, so it has no single size.
    const limit = this.settings.isAutomatic ? Infinity : Math.min(this.#reading.limit, this.partitionLimit)
    const advice = this.sizing.getAdvice(limit)
    return {
      ...counts,
      wait: { ...wait, maxMs: Math.max(wait.maxMs, Math.floor(this.#getRecentWaitMs())) },
      hold: this.#holds.read(),
      peakUsed: Math.max(this.sizing.peakUsed, counts.used),
      ...(advice !== undefined && { advice })
    }
  }

  getUnreturned(): UnreturnedConnection[] {
    const [time, counts] = [this.clock.now(), this.getCounts()]
    return this.table.held
      .toArray()
      .map((checkout) => ({ owner: checkout.owner, finding: this.#leaks.createLeakFinding(checkout, counts, time) }))
  }

  /** Emits the pending findings. */
  flush(): void {
    this.#starvation.resetInterval()
    this.beat()
  }

  close(): void {
    this.#isOpen = false
  }

  #captureStack(checkout: PoolCheckout, caller: Function): void {
    if (checkout.state === 'ended') return
    const isInBudget = this.stackBudget.tryConsume(checkout.owner.route, checkout.returnedBy !== 'library')
    if (isInBudget || checkout.outerCheckout !== undefined || this.#dependencies.needsEveryStack())
      checkout.mark = markStack(caller, STACK_DEPTH)
  }

  #getRecentWaitMs(): number {
    const oldest = this.table.waiting.head
    return Math.max(this.#lastSecondWaitMs, oldest === undefined ? 0 : this.clock.now() - oldest.requestTime)
  }

  #endWait(checkout: PoolCheckout, time: number): void {
    this.#waits.record(time - checkout.requestTime)
    if (checkout.queue !== undefined) this.#starvation.onWaitEnded(checkout, time)
  }

  #recordUsage(): void {
    this.sizing.recordUsage(this.table.held.size + this.untrackedCount, this.table.waiting.size)
  }

  #refreshLimits(): void {
    runSafely(() => {
      this.#reading = this.#read()
    }, `The adapter of pool "${this.settings.name}"`)
    const { limit, partitionLimit = Infinity, used = 0 } = this.#reading
    this.untrackedCount = Math.max(0, Math.min(this.untrackedCount, used - this.table.held.size))
    this.#poolQueue.limit = Math.max(0, limit - this.untrackedCount)
    this.partitionLimit = partitionLimit
  }
}
