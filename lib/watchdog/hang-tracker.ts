// Classifies a stall while it lasts, and reports each of its blocks that has passed `hangMs`.

import { classifyStall } from '../analysis/classify-stall'
import { createFinding } from '../analysis/create-finding'
import { Flag, Time } from '../instrumentation/shared-state'
import type { Finding } from '../model/finding'
import { now, shared } from './thread'
import { UnfinishedTrace } from './unfinished-trace'

export type HangListener = (hang: Finding, requestIdKey: string | undefined) => void

/** Reports come at 1, 2, 4, 8... times `hangMs`, until they are this far apart. */
const MAX_INTERVAL_MS = 10 * 60_000
/** A starved thread may take long over little work. It hangs once this share of `hangMs` was its own time. */
const OWN_SHARE = 0.25

export class HangTracker {
  readonly #hangMs = shared.times[Time.HangMs]
  readonly trace = new UnfinishedTrace()
  /** The duration at which each block is next reported, by its start time. */
  readonly #dueMs = new Map<number | undefined, number>()
  #nextCheckTime = this.trace.start + (this.trace.routes[0]?.hangMs ?? 0)

  /** The stall has ended, or `configure()` has changed `hangMs` during it. */
  get isStale(): boolean {
    return this.trace.beatCount !== shared.flags[Flag.BeatCount] || this.#hangMs !== shared.times[Time.HangMs]
  }

  reportIfDue(onHang: HangListener): void {
    if (now() < this.#nextCheckTime) return
    const trace = this.trace.toStallTrace()
    const { parts } = classifyStall(trace)
    // Once the thread has resumed, what was read from shared memory may be of another stall.
    if (shared.flags[Flag.BeatCount] !== this.trace.beatCount) return
    let waitMs = trace.limits.hangMs
    for (const { block, verdict, work } of parts) {
      const { hangMs = 0, requestIdKey } = this.trace.routes[work?.owner.routeIndex ?? 0] ?? {}
      const durationMs = block?.durationMs ?? 0
      if (block && durationMs >= (this.#dueMs.get(work?.start) ?? hangMs) && verdict.ownMs > hangMs * OWN_SHARE) {
        this.#dueMs.set(work?.start, durationMs + Math.min(durationMs, MAX_INTERVAL_MS))
        onHang(createFinding({ ...block, kind: 'hang' }), requestIdKey)
      }
      waitMs = Math.min(waitMs, (this.#dueMs.get(work?.start) ?? hangMs) - durationMs)
    }
    this.#nextCheckTime = trace.end + waitMs
  }
}
