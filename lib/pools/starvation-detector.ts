import { createFinding } from '../analysis/create-finding'
import { attributeCall, type ResolveStack } from '../detectors/call-attribution'
import type { Queue } from './adapter'
import { STARVATION_ADVICE } from './advice'
import type { PoolCheckout } from './checkout'
import { isInPartitionOf } from './checkout-table'
import { getOccupancy } from './holders'
import { countRequests, MAX_FINDINGS_PER_BEAT, type PoolState } from './pool-state'

/** The wait of a queued checkout, until it ended or until now. */
interface Wait {
  checkout: PoolCheckout
  end: number
  /** The connection that the same owner held, unused, at `end`. */
  outerCheckout: PoolCheckout | undefined
}

export const REPORT_INTERVAL_MS = 1000
const MAX_DEADLOCKS_PER_SECOND = 20

const createWait = (checkout: PoolCheckout, end: number): Wait => ({
  checkout,
  end,
  outerCheckout: checkout.outerCheckout?.isIdle ? checkout.outerCheckout : undefined
})

const getDurationMs = (wait: Wait | undefined) => (wait === undefined ? 0 : wait.end - wait.checkout.requestTime)

export class StarvationDetector {
  readonly #pool: PoolState
  /** Queued checkouts whose owner holds another connection, until they are reported. */
  readonly #nestedWaiters = new Set<PoolCheckout>()
  #deadlockEndTime = -Infinity
  #deadlockBudget = MAX_DEADLOCKS_PER_SECOND
  #longestEndedWait: Wait | undefined
  #nextReportTime = -Infinity
  #lastReport = { time: -Infinity, durationMs: 0 }

  constructor(pool: PoolState) {
    this.#pool = pool
  }

  /** The duration of the latest reported wait, until the next report is overdue. */
  getReportedWaitMs(time: number): number {
    return time - this.#lastReport.time < REPORT_INTERVAL_MS * 1.5 ? this.#lastReport.durationMs : 0
  }

  onQueued(checkout: PoolCheckout, queue: Queue): void {
    if (!checkout.isAttributed) return
    const { owner, requestTime } = checkout
    checkout.outerCheckout = this.#pool.table.held.find(
      (holder) =>
        holder.owner === owner &&
        holder.isAppOwned &&
        holder.acquireTime <= requestTime &&
        isInPartitionOf(queue, holder)
    )
    if (checkout.outerCheckout !== undefined) this.#nestedWaiters.add(checkout)
  }

  /** Call it only for a queued checkout. */
  onWaitEnded(checkout: PoolCheckout, time: number): void {
    // A wait that was reported while it lasted is reported again only if it continued for another `waitMs`.
    const minimumMs = Math.max(this.#pool.settings.waitMs + checkout.reportedMs, getDurationMs(this.#longestEndedWait))
    if (time - checkout.requestTime > minimumMs && this.#isReportable(checkout))
      this.#longestEndedWait = createWait(checkout, time)
    if (checkout.outerCheckout === undefined) return
    if (!this.#nestedWaiters.delete(checkout) || checkout.outerCheckout.isIdle) this.#deadlockEndTime = time
    // Otherwise an owner that always acquires before it releases would retain all of its checkouts.
    checkout.outerCheckout = undefined
  }

  beat(time: number): void {
    const { table } = this.#pool
    this.#reportDeadlocks(time)
    if (time >= this.#nextReportTime) this.#reportLongestWaits(time)
    const endedWaiter = this.#longestEndedWait?.checkout
    table.discardHoldsBefore(
      Math.min(table.oldestQueued?.requestTime ?? Infinity, endedWaiter?.requestTime ?? Infinity)
    )
  }

  tick(): void {
    this.#deadlockBudget = MAX_DEADLOCKS_PER_SECOND
  }

  /** Lets the next beat report regardless of the interval. */
  resetInterval(): void {
    this.#nextReportTime = -Infinity
  }

  /** Batch work often uses a pool as its concurrency limit, so an automatic pool reports only the waits of requests. */
  #isReportable(checkout: PoolCheckout): boolean {
    return (
      !this.#pool.settings.isAutomatic || (checkout.isAttributed && checkout.owner.isRequest && checkout.owner.isOpen)
    )
  }

  #reportDeadlocks(time: number): void {
    let budget = MAX_FINDINGS_PER_BEAT
    for (const checkout of this.#nestedWaiters) {
      if (time - checkout.requestTime <= this.#pool.settings.waitMs || this.#deadlockBudget === 0) return
      const wait = createWait(checkout, time)
      if (wait.outerCheckout === undefined) continue
      if (budget-- === 0) return
      this.#nestedWaiters.delete(checkout)
      this.#deadlockBudget--
      this.#reportWait(wait, time)
    }
  }

  /** Reports the longest wait of each partition. */
  #reportLongestWaits(time: number): void {
    const { table, settings } = this.#pool
    const isOverdue = (checkout: PoolCheckout | undefined) => time - (checkout?.requestTime ?? time) > settings.waitMs
    if (this.#longestEndedWait === undefined && !isOverdue(table.oldestQueued)) return
    const waits = table.waiting
      .toArray()
      .filter((checkout) => checkout.queue !== undefined && isOverdue(checkout) && this.#isReportable(checkout))
      .map((checkout) => createWait(checkout, time))
      .concat(this.#longestEndedWait ?? [])
      .sort((a, b) => getDurationMs(b) - getDurationMs(a))
    this.#longestEndedWait = undefined
    this.#nextReportTime = time + Math.min(settings.waitMs, REPORT_INTERVAL_MS)
    const partitions = Map.groupBy(waits, ({ checkout }) => checkout.queue?.partition)
    for (const [longest] of partitions.values().take(MAX_FINDINGS_PER_BEAT)) this.#reportWait(longest as Wait, time)
  }

  #reportWait(wait: Wait, time: number): void {
    const { table, settings, clock, sizing } = this.#pool
    const { checkout, end, outerCheckout } = wait
    const queue = checkout.queue as Queue
    // This also refreshes the limit of `queue`.
    const { name } = this.#pool.getCounts()
    const untrackedCount = queue.partition === undefined ? this.#pool.untrackedCount : 0
    const holders = table.held.toArray().filter((holder) => isInPartitionOf(queue, holder))
    // A waiter with no holder ahead of it was cancelled without an event, or waits for a connection to open.
    if (checkout.state === 'waiting' && holders.length + untrackedCount === 0) return
    const { holds, range } = table.getHolds(queue, { start: checkout.requestTime, end })
    const occupancy = getOccupancy(holds, range, queue.limit, settings.waitMs)
    if (occupancy === undefined) return

    const durationMs = getDurationMs(wait)
    const waiters = table.waiting.toArray().filter((waiter) => waiter.queue?.partition === queue.partition)
    if (checkout.state !== 'waiting') waiters.push(checkout)
    const reason = outerCheckout === undefined ? this.#getReason(checkout, holders, waiters) : 'deadlock'
    if (reason === 'exhausted') sizing.recordStarvation()
    else sizing.clearStarvation()
    checkout.reportedMs = durationMs
    this.#nextReportTime = time + REPORT_INTERVAL_MS
    this.#lastReport = { time, durationMs }

    const culprit = outerCheckout && checkout.owner
    const limit = occupancy.limit + untrackedCount
    const finding = createFinding({
      kind: 'pool-starvation',
      time: clock.toEpochTime(checkout.requestTime),
      durationMs,
      ...(outerCheckout && { deadlock: true, ...attributeDeadlock(checkout, outerCheckout, this.#pool.resolveStack) }),
      ...(occupancy.routes && { routes: occupancy.routes }),
      // The state during the wait. By the time of the report, the holders may have released.
      pool: { name, limit, used: limit, idle: 0, waiting: waiters.length },
      delayedRequests: countRequests(waiters, culprit),
      advice: STARVATION_ADVICE[reason]
    })
    this.#pool.emit(finding, culprit)
  }

  #getReason(checkout: PoolCheckout, holders: PoolCheckout[], waiters: PoolCheckout[]): keyof typeof STARVATION_ADVICE {
    if (this.#deadlockEndTime > checkout.requestTime || waiters.some(({ outerCheckout }) => outerCheckout?.isIdle))
      return 'behindDeadlock'
    if (holders.some(({ isLeak }) => isLeak)) return 'behindLeaks'
    const abandoned = holders.filter(({ isAbandoned }) => isAbandoned)
    if (abandoned.length <= holders.length / 2) return 'exhausted'
    return abandoned[0]?.returnedBy === 'response' ? 'behindUnreadResponses' : 'behindUnreleased'
  }
}

/** The line of the nested acquisition is the one to change. If it has no stack, the outer one is the next best. */
function attributeDeadlock(
  checkout: PoolCheckout,
  outerCheckout: PoolCheckout,
  resolveStack: ResolveStack
): ReturnType<typeof attributeCall> {
  const attribution = attributeCall(checkout, resolveStack)
  return attribution.origin === undefined ? attributeCall(outerCheckout, resolveStack) : attribution
}
