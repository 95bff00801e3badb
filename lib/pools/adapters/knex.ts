import type { AnyFunction } from '../../instrumentation/patches/patch'
import { type Checkout, createCannotWatchError, hasMethods, type Library } from '../adapter'
import { CheckoutRecorder } from '../checkout-recorder'
import { addListeners, type Emitter } from './add-listeners'
import { wrapMethod } from './wrap-method'

/** knex's pool is a tarn pool, which numbers each acquisition in its events. */
interface TarnPool extends Emitter {
  max: number
  numFree(): number
  numUsed(): number
}

function getPool(client: { pool?: unknown }): TarnPool {
  if (hasMethods(client.pool, 'on', 'removeListener', 'numFree', 'numUsed')) return client.pool as TarnPool
  throw createCannotWatchError(
    client.pool === undefined
      ? 'this knex instance has no pool: it is a transaction, has no connection settings, or was destroyed'
      : "this knex instance uses the driver's own pool, so pass that one"
  )
}

/** A transaction requests its connection asynchronously, when the application's frame is no longer on the stack. */
class Transactions {
  readonly #recorder: CheckoutRecorder
  #acquiring: Checkout | undefined

  constructor(recorder: CheckoutRecorder) {
    this.#recorder = recorder
  }

  /** The checkout of the transaction that is requesting a connection now. */
  takeCheckout(): Checkout | undefined {
    const checkout = this.#acquiring
    this.#acquiring = undefined
    return checkout
  }

  readonly wrapBegin = (begin: AnyFunction): AnyFunction => {
    const transactions = this
    return function caller(...args) {
      const transaction = begin.apply(this, args) as { acquireConnection: AnyFunction }
      const [, config, outer] = args as [unknown, { connection?: unknown } | undefined, unknown]
      if (outer || config?.connection || !hasMethods(transaction, 'acquireConnection')) return transaction
      const checkout = transactions.#recorder.beginCheckout(caller)
      const { acquireConnection } = transaction
      transaction.acquireConnection = function (...args) {
        transactions.#acquiring = checkout
        try {
          return acquireConnection.apply(this, args)
        } finally {
          transactions.#recorder.recordTransition(transactions.takeCheckout(), 'ended')
        }
      }
      return transaction
    }
  }
}

export const knex: Library = {
  name: 'knex',
  createAdapter(target) {
    const { client } = target as { client: object }
    if (!hasMethods(client, 'acquireConnection', 'runner')) return undefined
    const pool = getPool(client)
    return {
      counts: () => ({ limit: pool.max, idle: pool.numFree(), used: pool.numUsed() }),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        const transactions = new Transactions(recorder)
        const waiting = new Map<number, Checkout>()
        const removeWaiter = (id: number) => {
          const checkout = waiting.get(id)
          waiting.delete(id)
          return checkout
        }
        const listeners = {
          acquireRequest: function caller(id: number) {
            waiting.set(id, transactions.takeCheckout() ?? recorder.beginCheckout(caller))
          },
          acquireSuccess(id: number, connection: unknown) {
            const checkout = removeWaiter(id)
            if (checkout !== undefined) recorder.recordAcquisition(checkout, connection)
          },
          acquireFail: (id: number) => recorder.recordTransition(removeWaiter(id), 'ended'),
          release: (connection: unknown) => recorder.recordRelease(connection)
        }
        yield* addListeners(pool, listeners, onFailure)
        yield wrapMethod(client, 'transaction', transactions.wrapBegin)
        yield wrapMethod(client, 'runner', (createRunner) => {
          return function (...args) {
            const runner = createRunner.apply(this, args) as { run: AnyFunction } | undefined
            if (typeof runner?.run === 'function') runner.run = recorder.wrapQuery(runner.run)
            return runner
          }
        })
      }
    }
  }
}
