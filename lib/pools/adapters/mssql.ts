// The channels identify a pool by a number that the pool object does not expose, so a named pool is wrapped.

import { hasMethods, type Library } from '../adapter'
import { CheckoutRecorder } from '../checkout-recorder'
import { wrapMethod } from './wrap-method'

interface ConnectionPool {
  config: { pool?: { max?: number } }
  available: number
  borrowed: number
}

/** https://github.com/tediousjs/node-mssql, lib/base/connection-pool.js */
const DEFAULT_LIMIT = 10

export const mssql: Library = {
  name: 'mssql',
  createAdapter(target) {
    if (!hasMethods(target, 'acquire', 'release', 'request', 'transaction')) return undefined
    const pool = target as ConnectionPool
    return {
      counts: () => ({ limit: pool.config.pool?.max ?? DEFAULT_LIMIT, idle: pool.available, used: pool.borrowed }),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        yield wrapMethod(pool, 'release', recorder.wrapRelease)
        yield wrapMethod(pool, 'acquire', (acquire) => recorder.wrapAcquire(acquire, 1))
      }
    }
  }
}
