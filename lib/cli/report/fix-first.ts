// Compares stalls, waits, leaks and a busy loop in one unit: the estimated delay, summed over all requests.
import { sumBy } from '../../model/math'
import type { BusyLoop } from './loop/busy-loop'
import type { FixFirst, Problem } from './model'

/** A leak or churn delays no request by a logged amount. This ranks one above a brief call and below a real stall. */
const NOMINAL_WASTE_DELAY_MS = 50
/** A leak of this share of a pool's connections is the cause of that pool's starvation. */
const STARVING_LEAK_SHARE = 0.5

function getOwnDelayMs({ kind, group, count, totalMs, delayedRequests }: Problem): number {
  if (group === 'waste') return count * NOMINAL_WASTE_DELAY_MS
  // `delayedRequests` excludes the request that caused a stall. A suspended idle process delays none.
  const minRequestCount = kind === 'pause' ? 0 : 1
  return totalMs * Math.max(minRequestCount, delayedRequests / Math.max(1, count))
}

function isCausedBy(starvation: Problem, { kind, pool, count, firstTime, lastTime }: Problem): boolean {
  return (
    kind === 'pool-leak' &&
    starvation.kind === 'pool-starvation' &&
    starvation.pool?.name === pool?.name &&
    count >= STARVING_LEAK_SHARE * (pool?.limit ?? Infinity) &&
    starvation.firstTime <= lastTime &&
    firstTime <= starvation.lastTime
  )
}

export function chooseFixFirst(problems: Problem[], busyLoop: BusyLoop | undefined): FixFirst | undefined {
  const candidates = problems.map((problem): { fixFirst: FixFirst; delayMs: number } => {
    const { kind, rank, subject, origin, library, advice } = problem
    const effects = problems.filter((other) => isCausedBy(other, problem))
    return {
      fixFirst: { kind, rank, subject, origin, library, advice },
      delayMs: sumBy([problem, ...effects], getOwnDelayMs)
    }
  })
  if (busyLoop) candidates.push(busyLoop)
  return candidates.sort((a, b) => b.delayMs - a.delayMs)[0]?.fixFirst
}
