// Reporting only: an episode has no effect on scheduling.

import { toEpochTime } from '../instrumentation/clock'
import { FORMAT_VERSION } from '../model/finding'
import { round } from '../model/math'
import type { NewCounts, Pacing, PacingCounts } from '../model/protect'
import type { Account } from './accounts'

/** Healthy traffic queues briefly all the time. Only a queue that stays non-empty for this long, or rejects, is reported. */
const MIN_BACKLOG_MS = 1000
/** A reported episode ends this long after the last such backlog or rejection. */
const COOLDOWN_MS = 2000

const createCounts = (): PacingCounts => ({ held: 0, rejected: 0, abandoned: 0, waitedMs: 0 })

/** A period in which one account's queue is in use. */
export class Episode {
  readonly counts = createCounts()
  /** Whether its `started` record has been emitted. */
  isAnnounced = false
  readonly #startTime: number
  readonly #startEpochTime: number
  readonly #startTotalMs: number
  #share = 0
  #longestWaitMs = 0
  #backlogStartTime: number
  #overloadTime: number | undefined
  #reportedCounts = createCounts()

  constructor(
    readonly account: Account,
    readonly isDryRun: boolean,
    time: number
  ) {
    this.#startTime = this.#backlogStartTime = time
    this.#startEpochTime = toEpochTime(time)
    this.#startTotalMs = account.totalMs
  }

  get isReportable(): boolean {
    return this.#overloadTime !== undefined
  }

  recordWait(ms: number): void {
    this.counts.waitedMs += ms
    this.#longestWaitMs = Math.max(this.#longestWaitMs, ms)
  }

  recordRejection(time: number): void {
    this.counts.rejected++
    this.#overloadTime = time
  }

  /** Called on each heartbeat. Returns the state that the episode enters, if any. */
  update(isBacklogged: boolean, time: number): Pacing['state'] | undefined {
    if (!isBacklogged) this.#backlogStartTime = time
    else if (time - this.#backlogStartTime >= MIN_BACKLOG_MS) this.#overloadTime = time
    if (!isBacklogged && time - (this.#overloadTime ?? -Infinity) >= COOLDOWN_MS) return 'ended'
    if (this.isAnnounced || time <= this.#startTime) return undefined
    this.#share = Math.min(1, (this.account.totalMs - this.#startTotalMs) / (time - this.#startTime))
    return this.isReportable && time - this.#startTime >= MIN_BACKLOG_MS ? 'started' : undefined
  }

  /** Returns the increase of each count since the last call. */
  takeNewCounts(): NewCounts {
    const [counts, previous] = [{ ...this.counts }, this.#reportedCounts]
    this.#reportedCounts = { ...counts }
    for (const key of Object.keys(counts) as (keyof PacingCounts)[]) counts[key] -= previous[key]
    return { ...this.account.route.name, ...counts, ...(this.isDryRun && { dryRun: true }) }
  }

  toRecord(state: Pacing['state'], waiting: number, time: number): Pacing {
    return {
      version: FORMAT_VERSION,
      state,
      time: toEpochTime(time),
      since: this.#startEpochTime,
      ...(this.isDryRun && { dryRun: true }),
      ...this.account.route.name,
      ...(this.#share > 0 && { share: round(this.#share, 3) }),
      ...this.account.location,
      ...this.counts,
      waitedMs: round(this.counts.waitedMs),
      longestWaitMs: round(this.#longestWaitMs),
      waiting
    }
  }
}
