import { createFinding } from '../analysis/create-finding'
import { attributeCall } from '../detectors/call-attribution'
import type { Finding, PoolCounts } from '../model/finding'
import { LEAK_ADVICE } from './advice'
import type { PoolCheckout } from './checkout'
import { isInPartitionOf } from './checkout-table'
import { countRequests, MAX_FINDINGS_PER_BEAT, type PoolState } from './pool-state'

const MAX_PENDING_REPORTS = 1000

export class LeakDetector {
  readonly #pool: PoolState
  readonly #pendingReports: { checkout: PoolCheckout; releaseTime?: number }[] = []
  readonly #idleSamples = new WeakMap<PoolCheckout, { counter: number | undefined; since: number }>()

  constructor(pool: PoolState) {
    this.#pool = pool
  }

  onEnded(checkout: PoolCheckout, time: number): void {
    if (checkout.isLeak && this.#pendingReports.length < MAX_PENDING_REPORTS)
      this.#pendingReports.push({ checkout, releaseTime: time })
  }

  beat(time: number): void {
    if (!this.#pool.settings.isAutomatic) this.#findOverdueHolds(time)
    if (this.#pendingReports.length === 0) return
    for (const { checkout, releaseTime } of this.#pendingReports.splice(0, MAX_FINDINGS_PER_BEAT)) {
      const finding = this.createLeakFinding(checkout, this.#pool.getCounts(), time, releaseTime)
      if (finding.origin === undefined && !finding.returned) this.#pool.stackBudget.removeLimit(checkout.owner.route)
      this.#pool.emit(finding, checkout.owner)
    }
  }

  tick(time: number): void {
    if (this.#pool.settings.isAutomatic) this.#findAbandonedHolds(time)
  }

  createLeakFinding(checkout: PoolCheckout, pool: PoolCounts, time: number, releaseTime?: number): Finding {
    const isReleased = releaseTime !== undefined
    return createFinding({
      kind: 'pool-leak',
      time: this.#pool.clock.toEpochTime(checkout.acquireTime),
      durationMs: (releaseTime ?? time) - checkout.acquireTime,
      ...attributeCall(checkout, this.#pool.resolveStack),
      ...(isReleased && { returned: true }),
      pool,
      delayedRequests: isReleased ? 0 : countRequests(this.#getWaitersBehind(checkout), checkout.owner),
      advice: LEAK_ADVICE[isReleased ? 'returned' : checkout.returnedBy]
    })
  }

  #getWaitersBehind(holder: PoolCheckout): PoolCheckout[] {
    return this.#pool.table.waiting.toArray().filter(({ queue }) => queue && isInPartitionOf(queue, holder))
  }

  #findOverdueHolds(time: number): void {
    for (let count = 0; count < MAX_FINDINGS_PER_BEAT; count++) {
      const checkout = this.#pool.table.held.find(({ isLeak }) => !isLeak)
      if (checkout === undefined || time - checkout.acquireTime <= this.#pool.settings.leakMs) return
      this.#addLeak(checkout)
    }
  }

  /** Nobody chose `leakMs` for an automatic pool, so a long hold is no leak unless it is also unused for that long. */
  #findAbandonedHolds(time: number): void {
    for (const checkout of this.#pool.table.held.toArray()) {
      if (checkout.isLeak) continue
      if (!checkout.isAbandoned) {
        this.#idleSamples.delete(checkout)
        continue
      }
      const [sample, counter] = [this.#idleSamples.get(checkout), checkout.idleProbe?.()]
      if (sample === undefined || sample.counter !== counter) this.#idleSamples.set(checkout, { counter, since: time })
      else if (time - sample.since > this.#pool.settings.leakMs) this.#addLeak(checkout)
    }
  }

  #addLeak(checkout: PoolCheckout): void {
    if (this.#pendingReports.length >= MAX_PENDING_REPORTS) return
    checkout.isLeak = true
    this.#pool.sizing.clearStarvation()
    this.#pendingReports.push({ checkout })
  }
}
