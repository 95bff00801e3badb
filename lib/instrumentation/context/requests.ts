import type { ServerResponse } from 'node:http'
import { Stage } from '../../model/stage'
import { now } from '../clock'
import { Flag, type SharedState } from '../shared-state'
import type { Owner } from './owner'

/** Counters wrap here, so that they stay small integers, which V8 stores unboxed. */
export const COUNTER_MASK = 0x3fffffff

export const isUpgrade = (request: object | undefined): boolean => (request as { upgrade?: unknown })?.upgrade === true

/** A custom server's response may have no `req`, and an injected request's socket has no `destroyed`. */
export const isDisconnected = ({ destroyed, req }: ServerResponse) =>
  destroyed || req?.socket?.destroyed || req?.aborted

/** The requests and jobs that have not ended. Polling them costs less than a listener on every response. */
export class OpenRequests {
  readonly #flags: SharedState['flags']
  readonly #onClose: (owner: Owner) => void
  /** Upgraded and streaming requests come first, so that listing the others need not visit them. */
  readonly #requests: Owner[] = []
  #longLivedCount = 0
  #startedCount = 0
  #endedCount = 0

  constructor({ flags }: SharedState, onClose: (owner: Owner) => void) {
    this.#onClose = onClose
    this.#flags = flags
  }

  /** It includes a request that was answered from another owner's callback, until the next sweep. */
  get inFlightCount(): number {
    return this.#requests.length - this.#longLivedCount
  }

  isInFlight(owner: Owner): boolean {
    return owner.index >= this.#longLivedCount
  }

  /** Whether another request or job has been open at any time since `owner` began. */
  hasOthers(owner: Owner): boolean {
    return ((this.#startedCount - owner.predecessorCount) & COUNTER_MASK) > 1
  }

  open(owner: Owner): void {
    this.#startedCount = (this.#startedCount + 1) & COUNTER_MASK
    owner.id = this.#startedCount || 1
    owner.predecessorCount = this.#endedCount
    if (owner.response === undefined) return
    owner.index = this.#requests.push(owner) - 1
    this.#flags[Flag.InFlightCount] = this.inFlightCount
  }

  closeJob(owner: Owner): void {
    owner.endTime = now()
    this.#close(owner)
  }

  closeReplied(owner: Owner, time: number): void {
    owner.stage = Stage.Replied
    owner.endTime = time
    this.#close(owner)
  }

  /** Closes the requests that were aborted, or answered from another owner's callback. */
  sweep(firstIndex = 0): void {
    const time = now()
    for (const owner of this.#requests.slice(firstIndex)) {
      const response = owner.response as ServerResponse
      if (response.writableEnded) this.closeReplied(owner, time)
      else if (isDisconnected(response)) this.#close(owner)
      else if (this.isInFlight(owner) && (response.headersSent || isUpgrade(response.req)))
        this.#swap(owner.index, this.#longLivedCount++)
    }
    this.#flags[Flag.InFlightCount] = this.inFlightCount
  }

  /** Those that wait for their reply. Open WebSockets and streams do not. */
  listInFlight(): Owner[] {
    this.sweep(this.#longLivedCount)
    return this.#requests.slice(this.#longLivedCount)
  }

  countLongLived(appId: number): { upgraded: number; streaming: number } {
    this.sweep()
    const owners = this.#requests.slice(0, this.#longLivedCount).filter(({ route }) => route.appId === appId)
    const upgraded = owners.filter(({ response }) => isUpgrade(response?.req)).length
    return { upgraded, streaming: owners.length - upgraded }
  }

  closeAll(appId: number): void {
    for (const owner of this.#requests.filter(({ route }) => route.appId === appId)) this.#close(owner)
  }

  #close(owner: Owner): void {
    this.#endedCount = (this.#endedCount + 1) & COUNTER_MASK
    owner.response = undefined
    this.#onClose(owner)
    if (owner.index < 0) return
    if (owner.index < this.#longLivedCount) this.#swap(owner.index, --this.#longLivedCount)
    this.#swap(owner.index, this.#requests.length - 1)
    this.#requests.pop()
    owner.index = -1
    this.#flags[Flag.InFlightCount] = this.inFlightCount
  }

  #swap(index: number, otherIndex: number): void {
    const owner = this.#requests[index] as Owner
    const other = this.#requests[otherIndex] as Owner
    this.#requests[otherIndex] = owner
    owner.index = otherIndex
    this.#requests[index] = other
    other.index = index
  }
}
