import type { ResolveStack } from '../detectors/call-attribution'
import type { Emit } from '../detectors/detector'
import type { Owner } from '../instrumentation/context/owner'
import type { PoolCounts } from '../model/finding'
import type { PoolCheckout } from './checkout'
import type { CheckoutTable } from './checkout-table'
import type { PoolSizing } from './sizing'
import type { StackBudget } from './stack-budget'
import type { UnblockedClock } from './unblocked-clock'

export interface PoolSettings {
  name: string
  waitMs: number
  leakMs: number
  /** Whether the pool was found through a diagnostics channel, without `watchPool()`. Stricter rules then apply. */
  isAutomatic: boolean
}

/** What the leak and starvation detectors read of a pool. */
export interface PoolState {
  readonly resolveStack: ResolveStack
  readonly settings: PoolSettings
  readonly clock: UnblockedClock
  readonly table: CheckoutTable<PoolCheckout>
  readonly sizing: PoolSizing
  readonly stackBudget: StackBudget
  /** Connections that were acquired before the pool was watched, as of the last `getCounts()`. */
  readonly untrackedCount: number
  readonly emit: Emit
  getCounts(): PoolCounts
}

/** Bounds the work of one heartbeat, as when a thousand leaks become overdue together. */
export const MAX_FINDINGS_PER_BEAT = 5

export const countRequests = (checkouts: PoolCheckout[], excludedOwner: Owner | undefined): number =>
  new Set(checkouts.map(({ owner }) => owner).filter((owner) => owner.isRequest && owner !== excludedOwner)).size
