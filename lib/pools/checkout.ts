import type { EventEmitter } from 'node:events'
import { isLongAfterReply } from '../detectors/call-attribution'
import { now } from '../instrumentation/clock'
import { assignConnection } from '../instrumentation/context/connections'
import { BACKGROUND, type Owner, type Route } from '../instrumentation/context/owner'
import { reportFailure } from '../instrumentation/failure'
import type { StackMark } from '../instrumentation/stacks/stack'
import type { Checkout, IdleProbe, Queue, Releaser } from './adapter'
import type { CheckoutEntry } from './checkout-table'

export interface CheckoutListener {
  onQueued(checkout: PoolCheckout, queue: Queue): void
  onAcquired(checkout: PoolCheckout): void
  onEnded(checkout: PoolCheckout): void
  runAs<Result>(owner: Owner, callback: () => Result): Result
}

export class PoolCheckout implements Checkout, CheckoutEntry {
  /** `ended` until the table accepts it. */
  state: CheckoutEntry['state'] = 'ended'
  previous: PoolCheckout | undefined = undefined
  next: PoolCheckout | undefined = undefined
  requestTime = 0
  acquireTime = 0
  partition: string | undefined = undefined
  isCounted = false
  queue: Queue | undefined = undefined
  mark: StackMark | undefined = undefined
  /** The connection that the same owner held when this checkout was queued. */
  outerCheckout: PoolCheckout | undefined = undefined
  idleProbe: IdleProbe | undefined = undefined
  /** Whether the application is responsible for the release. */
  isAppOwned: boolean
  isLeak = false
  /** The part of the wait that has been reported. */
  reportedMs = 0
  readonly stage: Owner['stage']
  readonly isUncertain: boolean
  readonly route: Route
  readonly #listener: CheckoutListener
  #socket: EventEmitter | undefined

  constructor(
    listener: CheckoutListener,
    readonly owner: Owner,
    readonly returnedBy: Releaser
  ) {
    this.#listener = listener
    this.isAppOwned = returnedBy === 'app'
    this.stage = owner.stage
    this.isUncertain = owner.endTime !== undefined && isLongAfterReply(owner, now())
    this.route = this.isUncertain ? BACKGROUND.route : owner.route
  }

  /** Whether it is known to belong to a request or a job. */
  get isAttributed(): boolean {
    return !this.owner.isBackground && !this.isUncertain
  }

  /** Whether the application holds the connection without using it. A connection with no probe counts as unused. */
  get isIdle(): boolean {
    return this.state === 'held' && this.isAppOwned && (this.idleProbe === undefined || this.idleProbe() !== undefined)
  }

  /** Whether the connection is known to be idle although the request or job that acquired it has ended. */
  get isAbandoned(): boolean {
    return this.isAttributed && !this.owner.isOpen && this.idleProbe !== undefined && this.isIdle
  }

  queued(queue: Queue): void {
    if (this.state === 'waiting' && this.queue === undefined) this.#listener.onQueued(this, queue)
  }

  acquired(idleProbe?: IdleProbe): void {
    if (this.state !== 'waiting') return
    // A custom adapter may pass this method as a callback, with arguments of its own.
    if (typeof idleProbe === 'function') this.idleProbe = idleProbe
    try {
      this.#listener.onAcquired(this)
    } catch (error) {
      reportFailure(error)
    }
  }

  ended(): void {
    if (this.state === 'ended') return
    try {
      if (this.#socket !== undefined) assignConnection(this.#socket, BACKGROUND)
      this.#listener.onEnded(this)
      // An idle connection keeps its latest checkout, which must not retain the response.
      this.idleProbe = undefined
    } catch (error) {
      reportFailure(error)
    }
  }

  transferred(): void {
    this.isAppOwned = true
  }

  assignSocket(socket: EventEmitter): void {
    if (this.state !== 'held' || this.owner.isBackground) return
    this.#socket = socket
    assignConnection(socket, this.owner)
  }

  runAsHolder<Result>(callback: () => Result): Result {
    return this.#listener.runAs(this.owner, callback)
  }
}
