// Counts the requests that waited for a stall. Those that arrived during it were queued in the kernel, and appear later.

import { sumMs } from '../../model/math'
import { getIdleMs, getLoopCount, now } from '../clock'
import type { DelayingStall, Owner } from '../context/owner'
import type { OpenRequests } from '../context/requests'

/** libuv accepts one connection in each iteration of the loop, and reads it in the next. */
const TURNS_PER_CONNECTION = 2
/** A loop that never catches up must not keep a report waiting. */
const MAX_CATCH_UP_MS = 1000
const MAX_STALLS = 100

export interface DelayedRequests extends DelayingStall {
  /** No more requests can appear that waited for it. */
  readonly isFinal: boolean
  readonly count: number
}

function addDelay(owner: Owner, stall: DelayingStall): void {
  const { totalMs = 0, longest = stall } = owner.delay ?? {}
  owner.delay = { totalMs: totalMs + stall.ms, longest: longest.ms > stall.ms ? longest : stall }
}

/** The stalls of one iteration of the loop, and the requests that appear after them. */
class Backlog {
  readonly stalls: DelayingStall[] = []
  readonly turn = getLoopCount()
  arrivalCount = 0
  lastArrivalTurn = this.turn
  endTime = now()
  isClosed = false
  readonly #idleMs = getIdleMs()

  /** A loop that waits for events has read everything that was queued. */
  get isDrained(): boolean {
    this.isClosed ||=
      getIdleMs() > this.#idleMs ||
      getLoopCount() > this.lastArrivalTurn + TURNS_PER_CONNECTION ||
      now() - this.endTime > MAX_CATCH_UP_MS
    return this.isClosed
  }
}

export class DelayTracker {
  readonly #requests: OpenRequests
  #backlog: Backlog | undefined

  constructor(requests: OpenRequests) {
    this.#requests = requests
  }

  /** Call it just after a stall of `ms`, before any of the requests that waited has run. */
  addStall(ms: number, culprit?: Owner): DelayedRequests {
    const waiting = this.#requests.listInFlight().filter((owner) => owner !== culprit)
    if (this.#backlog?.turn !== getLoopCount() || this.#backlog.arrivalCount > 0) {
      if (this.#backlog !== undefined) this.#backlog.isClosed = true
      this.#backlog = new Backlog()
    }
    const [backlog, waitingCount] = [this.#backlog, waiting.length]
    const stall: DelayedRequests = {
      ms,
      behind: undefined,
      get isFinal() {
        return backlog.isDrained
      },
      // Of several stalls in one iteration, each delayed only the requests that had arrived by its end.
      get count() {
        const { stalls, arrivalCount } = backlog
        const share = sumMs(stalls.slice(0, stalls.indexOf(stall) + 1 || undefined)) / sumMs(stalls)
        return waitingCount + Math.round(arrivalCount * share)
      }
    }
    for (const owner of waiting) addDelay(owner, stall)
    if (backlog.stalls.length < MAX_STALLS) backlog.stalls.push(stall)
    backlog.endTime = now()
    return stall
  }

  /** Call it for each new request. An injected one has no socket to have waited in. */
  addArrival(owner: Owner): void {
    const backlog = this.#backlog
    if (backlog === undefined) return
    if (backlog.isDrained) this.#backlog = undefined
    const [bytesWritten, turn] = [owner.response?.req?.socket?.bytesWritten, getLoopCount()]
    // Everything that was sent on an open connection is read in the next iteration.
    if (backlog.isClosed || bytesWritten === undefined || (bytesWritten > 0 && turn > backlog.turn + 1)) return
    backlog.lastArrivalTurn = turn
    backlog.arrivalCount++
    for (const stall of backlog.stalls) addDelay(owner, stall)
  }
}
