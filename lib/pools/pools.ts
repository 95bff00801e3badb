import { reportFailure } from '../instrumentation/failure'
import type { PoolSnapshot } from '../model/snapshot'
import { createCheck, createDurationCheck, createObjectCheck } from '../model/validate'
import { createCannotWatchError } from './adapter'
import { resolvePool } from './libraries'
import type { UnreturnedConnection } from './pool-tracker'
import { AUTOMATIC_PREFIX, DEFAULT_THRESHOLDS, type PoolRegistry } from './registry'

export type { PoolAdapter } from './adapter'

export interface WatchPoolOptions {
  /** Names the pool in findings and metrics. Default: the library's name. */
  name?: string
  /** A longer wait for a connection is starvation. Default: 100. */
  waitMs?: number
  /** A longer hold is a leak. Default: 30000. */
  leakMs?: number
}

/** Each name is a metric label, and each pool has half a megabyte of histograms. */
const MAX_POOLS = 100

const checkOptions = createObjectCheck<WatchPoolOptions>({
  name: createCheck('a string of 1 to 100 characters', (name) => typeof name === 'string' && /^.{1,100}$/.test(name)),
  waitMs: createDurationCheck(1),
  leakMs: createDurationCheck(1)
})

function getUniqueName(library: string, usedNames: string[]): string {
  let name = library
  for (let suffix = 2; usedNames.includes(name); suffix++) name = `${library}-${suffix}`
  return name
}

/** One Fastify instance's view of the thread's pools: those that it passed to `watch()`, then the automatic ones. */
export class Pools {
  readonly #registry: PoolRegistry
  readonly #appId: number

  constructor(registry: PoolRegistry, appId: number) {
    this.#registry = registry
    this.#appId = appId
  }

  /** The longest wait of the last second that exceeded its pool's `waitMs`, including waits in progress. */
  get recentWaitMs(): number {
    return Math.max(0, ...this.#getPools().map(({ tracker }) => tracker.overdueWaitMs))
  }

  watch(target: object, options: WatchPoolOptions = {}): void {
    const resolved = resolvePool(target, reportFailure)
    const usedNames = this.#registry.getExplicitPools(this.#appId).map(({ name }) => name)
    const {
      name = getUniqueName(resolved.library, usedNames),
      waitMs = DEFAULT_THRESHOLDS.waitMs,
      leakMs = DEFAULT_THRESHOLDS.leakMs
    } = checkOptions(options, '')
    if (usedNames.includes(name)) throw createCannotWatchError(`another pool is already named "${name}"`)
    if (name.startsWith(AUTOMATIC_PREFIX))
      throw createCannotWatchError(`the name prefix "${AUTOMATIC_PREFIX}" is reserved`)
    if (usedNames.length >= MAX_POOLS)
      throw createCannotWatchError(`the maximum of ${MAX_POOLS} pools has been reached`)
    this.#registry.watch(this.#appId, target, resolved, { name, waitMs, leakMs, isAutomatic: false })
  }

  snapshot(): PoolSnapshot[] {
    return this.#getPools().map(({ name, tracker }) => ({ ...tracker.getSnapshot(), name }))
  }

  /** A `pool-leak` for each connection that is held now, however briefly, in a pool that was passed to `watch()`. */
  unreturned(): UnreturnedConnection[] {
    return this.#registry.getExplicitPools(this.#appId).flatMap(({ tracker }) => tracker.getUnreturned())
  }

  #getPools() {
    const automaticPools = this.#registry.automaticTrackers.map((tracker) => ({ name: tracker.settings.name, tracker }))
    return [...this.#registry.getExplicitPools(this.#appId), ...automaticPools]
  }
}
