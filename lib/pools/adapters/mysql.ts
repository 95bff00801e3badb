// mysql2's pool derives from that of mysql. Its events cannot replace the wrappers: a hand-off to a waiter emits neither
// `release` nor `acquire`, and neither event can run a callback in the waiter's context. It has no public counts.

import { hasMethods, type Library, type PoolReading, type Undo } from '../adapter'
import { CheckoutRecorder } from '../checkout-recorder'
import { wrapMethod } from './wrap-method'

interface MysqlPool {
  config: { connectionLimit: number }
  /** An array in mysql, and a queue with `get` in mysql2. */
  _allConnections: { length: number; get(index: number): unknown }
  _freeConnections: { length: number }
  _connectionQueue: { length: number; get?(index: number): Function }
}

function getPool(target: object): MysqlPool | undefined {
  // The promise APIs wrap the same pool.
  const pool = ((target as { pool?: unknown }).pool ?? target) as MysqlPool
  return hasMethods(pool, 'getConnection', 'releaseConnection') && '_freeConnections' in pool ? pool : undefined
}

const getCounts = (pool: MysqlPool): PoolReading => ({
  limit: Number(pool.config.connectionLimit) || Infinity,
  idle: pool._freeConnections.length,
  used: Math.max(0, pool._allConnections.length - pool._freeConnections.length)
})

function* wrapSharedMethods(pool: MysqlPool, recorder: CheckoutRecorder): Iterable<Undo> {
  // When a connection is destroyed, the pool calls getConnection() again with the callback of its first waiter.
  const waiters = new WeakSet<Function>()
  yield wrapMethod(pool, 'query', recorder.wrapQuery)
  yield wrapMethod(pool, 'releaseConnection', recorder.wrapRelease)
  yield wrapMethod(pool, 'getConnection', (getConnection) => {
    return function caller(...args) {
      const callback = args[0]
      if (typeof callback !== 'function') return getConnection.apply(this, args)
      const checkout = waiters.has(callback) ? undefined : recorder.beginCheckout(caller)
      if (checkout !== undefined) args[0] = recorder.wrapCallback(checkout, callback)
      const queue = pool._connectionQueue
      const queueLength = queue.length
      const result = recorder.callAcquire(checkout, getConnection, this, args)
      waiters.add(args[0] as Function)
      // While its tracing channel has subscribers, mysql2 queues a wrapper of the callback.
      if (queue.length > queueLength && queue.get !== undefined) waiters.add(queue.get(queueLength))
      return result
    }
  })
}

export const mysql: Library = {
  name: 'mysql',
  createAdapter(target) {
    const pool = getPool(target)
    if (pool === undefined || !Array.isArray(pool._allConnections)) return undefined
    return {
      counts: () => getCounts(pool),
      observe: (ask, onFailure) => wrapSharedMethods(pool, new CheckoutRecorder(ask, onFailure))
    }
  }
}

export const mysql2: Library = {
  name: 'mysql2',
  createAdapter(target) {
    const pool = getPool(target)
    if (pool === undefined || !hasMethods(pool._allConnections, 'get')) return undefined
    const all = pool._allConnections
    return {
      counts: () => getCounts(pool),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        yield* wrapSharedMethods(pool, recorder)
        yield wrapMethod(pool, 'execute', recorder.wrapQuery)
        // It also closes the connections that are in use, without releasing them.
        yield wrapMethod(pool, 'end', (end) => {
          return function (...args) {
            for (let index = 0; index < all.length; index++) recorder.recordRelease(all.get(index))
            return end.apply(this, args)
          }
        })
      }
    }
  }
}
