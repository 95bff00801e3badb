// Distinguishes a single burst from saturation, in which one burst follows another for most of a second.

import type { WorkName } from '../model/finding'
import { rankBy, round, sumBy, sumMs, type TimeRange } from '../model/math'
import { Stage } from '../model/stage'
import type { FindingDraft } from './create-finding'
import { type BlockContext, getDeclaredOrigin } from './describe-block'
import { GC_ADVICE, isGcHeavy } from './gc-pressure'
import { summarizeStacks } from './profile'
import { getRouteShares } from './shares'

export interface Burst extends TimeRange, Pick<BlockContext, 'evidence' | 'route'> {
  /** Without the blocks and pauses in its range. */
  ms: number
  draft: FindingDraft
}

const WINDOW_MS = 1000
/** After this long with no burst, the load has passed. */
const QUIET_MS = 200

/** One long burst is often followed by a short one, in which its replies finish. */
const hasDominantBurst = (bursts: Burst[]) => bursts.some(({ ms }) => ms > (sumMs(bursts) * 2) / 3)

export class BurstSeries {
  #bursts: Burst[] = []
  #saturatedUntil = -Infinity

  get isEmpty(): boolean {
    return this.#bursts.length === 0
  }

  add({ start, end }: TimeRange, draft: FindingDraft, { evidence, route }: BlockContext): void {
    this.#bursts.push({ start, end, ms: draft.durationMs, draft, evidence, route })
  }

  /** Removes and returns the bursts once they span a second or have stopped by `time`. */
  take(time: number): { isSaturation: boolean; bursts: Burst[] } | undefined {
    const bursts = this.#bursts
    const [first, last] = [bursts[0], bursts.at(-1)]
    if (first === undefined || last === undefined) return undefined
    if (last.end - first.start < WINDOW_MS && time - last.end < QUIET_MS) return undefined
    this.#bursts = []
    const isContinued = first.start - this.#saturatedUntil < QUIET_MS
    const isSaturation = isContinued || (sumMs(bursts) > WINDOW_MS / 2 && !hasDominantBurst(bursts))
    if (isSaturation) this.#saturatedUntil = last.end
    return { isSaturation, bursts }
  }
}

export function describeSaturation(bursts: Burst[]): FindingDraft {
  const durationMs = sumMs(bursts)
  const usages = rankBy(
    bursts.flatMap(({ ms, draft }) =>
      (draft.routes ?? []).map(({ share, ...name }) => ({ route: { name }, ms: ms * share }))
    ),
    ({ route }: { route: { name: WorkName } }) => JSON.stringify(route.name)
  )
  const summary = summarizeStacks(
    bursts.flatMap(({ evidence }) => evidence.samples),
    true
  )
  const [main] = rankBy(bursts, ({ route }) => JSON.stringify(route?.name))
  const origin = summary.origin ?? (summary.library ? undefined : getDeclaredOrigin(main?.route, Stage.Handler))
  const collectionsMs = bursts.flatMap(({ evidence }) => evidence.collectionsMs).filter((ms) => ms > 0)
  const gc = { count: collectionsMs.length, totalMs: round(sumBy(collectionsMs, (ms) => ms)) }
  return {
    kind: 'saturation',
    time: bursts[0]?.draft.time as number,
    durationMs,
    routes: getRouteShares(usages, durationMs),
    delayedRequests: Math.max(...bursts.map(({ draft }) => draft.delayedRequests)),
    ...summary,
    ...(origin && { origin }),
    ...(isGcHeavy(gc, durationMs) && { gc, advice: GC_ADVICE })
  }
}
