import type { Socket } from 'node:net'
import type { AnyFunction } from '../instrumentation/patches/patch'
import type { Ask, Checkout, IdleProbe, OnFailure, Queue, Releaser } from './adapter'
import { createDriverProbe, getDriverSocket } from './driver-connection'

export type Transition = 'acquired' | 'transferred' | 'ended'

interface ConnectionSlot {
  checkout: Checkout | undefined
  socket: Socket | undefined
  idleProbe: IdleProbe | undefined
}

/** Replaces a checkout that could not be recorded. */
const NULL_CHECKOUT: Checkout = {
  queued() {},
  acquired() {},
  ended() {},
  transferred() {},
  assignSocket() {},
  runAsHolder: (callback) => callback()
}

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null

let wrappedCallDepth = 0

/** Whether an adapter has recorded the acquisition in progress, so that channel observers must ignore it. */
export const isInWrappedCall = (): boolean => wrappedCallDepth > 0

/** Records checkouts for an adapter. It runs inside the application's calls, so it throws only what those throw. */
export class CheckoutRecorder {
  readonly #ask: Ask
  readonly #onFailure: OnFailure
  /** A slot is created once per connection: adding and deleting a key for each query adds 1% to its cost. */
  readonly #slots = new WeakMap<object, ConnectionSlot>()
  /** A generic pool may hold primitive values, such as tokens. */
  readonly #primitiveSlots = new Map<unknown, ConnectionSlot>()
  #isInQuery = false

  constructor(ask: Ask, onFailure: OnFailure) {
    this.#ask = ask
    this.#onFailure = onFailure
  }

  beginCheckout(caller: Function, returnedBy?: Releaser, partition?: string): Checkout {
    returnedBy ??= this.#isInQuery ? 'library' : 'app'
    this.#isInQuery = false
    try {
      return this.#ask({ caller, returnedBy, partition })
    } catch (error) {
      this.#onFailure(error)
      return NULL_CHECKOUT
    }
  }

  recordTransition(checkout: Checkout | undefined, transition: Transition): void {
    try {
      checkout?.[transition]()
    } catch (error) {
      this.#onFailure(error)
    }
  }

  recordQueued(checkout: Checkout, queue: Queue): void {
    try {
      checkout.queued(queue)
    } catch (error) {
      this.#onFailure(error)
    }
  }

  recordAcquisition(checkout: Checkout, connection: unknown): void {
    try {
      const slot = this.#findSlot(connection) ?? this.#addSlot(connection)
      this.recordTransition(slot.checkout, 'ended')
      slot.checkout = checkout
      checkout.acquired(slot.idleProbe)
      if (slot.socket !== undefined) checkout.assignSocket(slot.socket)
    } catch (error) {
      this.#onFailure(error)
    }
  }

  recordRelease(connection: unknown): void {
    const slot = this.#findSlot(connection)
    if (slot === undefined) return
    this.recordTransition(slot.checkout, 'ended')
    slot.checkout = undefined
    if (!isObject(connection)) this.#primitiveSlots.delete(connection)
  }

  /** Calls the pool's own acquire method. If that throws, as on invalid settings, `checkout` ends. */
  callAcquire(checkout: Checkout | undefined, acquire: AnyFunction, pool: unknown, args: unknown[]): unknown {
    let hasReturned = false
    wrappedCallDepth++
    try {
      const result = acquire.apply(pool, args)
      hasReturned = true
      return result
    } finally {
      wrappedCallDepth--
      // With catch and rethrow, Node would print this line above the application's uncaught error.
      if (!hasReturned) this.recordTransition(checkout, 'ended')
    }
  }

  /** Wraps a method that synchronously requests a connection, and releases it by itself. */
  readonly wrapQuery = (query: AnyFunction): AnyFunction => {
    const recorder = this
    return function (...args) {
      recorder.#isInQuery = true
      try {
        return query.apply(this, args)
      } finally {
        recorder.#isInQuery = false
      }
    }
  }

  /** The checkout ends before `release` runs, because the pool may synchronously pass the connection to a waiter. */
  readonly wrapRelease = (release: AnyFunction): AnyFunction => {
    const recorder = this
    return function (...args) {
      recorder.recordRelease(args[0])
      return release.apply(this, args)
    }
  }

  /** Wraps a method that returns a promise of a connection, or takes a callback as `args[callbackIndex]`. */
  wrapAcquire(acquire: AnyFunction, callbackIndex?: number): AnyFunction {
    const recorder = this
    return function caller(...args) {
      const callback = callbackIndex === undefined ? undefined : args[callbackIndex]
      if (callback && typeof callback !== 'function') return acquire.apply(this, args)
      const checkout = recorder.beginCheckout(caller)
      if (typeof callback === 'function') args[callbackIndex as number] = recorder.wrapCallback(checkout, callback)
      const result = recorder.callAcquire(checkout, acquire, this, args)
      return callback ? result : recorder.wrapPromise(checkout, result)
    }
  }

  /** A pool calls a waiter's callback in the context of the previous holder, or of a socket. */
  wrapCallback(checkout: Checkout, callback: Function): AnyFunction {
    const recorder = this
    return function (...args) {
      if (args[0]) recorder.recordTransition(checkout, 'ended')
      else recorder.recordAcquisition(checkout, args[1])
      return checkout.runAsHolder(() => Reflect.apply(callback, this, args))
    }
  }

  /** The application must receive the returned promise: a second handler on `result` would hide an unhandled rejection. */
  wrapPromise(checkout: Checkout, result: unknown): unknown {
    const promise = result as PromiseLike<unknown> | undefined
    // A test may have stubbed the method.
    if (typeof promise?.then !== 'function') {
      this.recordTransition(checkout, 'ended')
      return result
    }
    return promise.then(
      (connection) => {
        this.recordAcquisition(checkout, connection)
        return connection
      },
      (error: unknown) => {
        this.recordTransition(checkout, 'ended')
        throw error
      }
    )
  }

  #findSlot(connection: unknown): ConnectionSlot | undefined {
    return isObject(connection) ? this.#slots.get(connection) : this.#primitiveSlots.get(connection)
  }

  #addSlot(connection: unknown): ConnectionSlot {
    const slot = { checkout: undefined, socket: getDriverSocket(connection), idleProbe: createDriverProbe(connection) }
    if (isObject(connection)) this.#slots.set(connection, slot)
    else this.#primitiveSlots.set(connection, slot)
    return slot
  }
}
