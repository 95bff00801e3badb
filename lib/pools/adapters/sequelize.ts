import { sumBy } from '../../model/math'
import { createCannotWatchError, hasMethods, type Library } from '../adapter'
import { CheckoutRecorder } from '../checkout-recorder'
import { wrapMethod } from './wrap-method'

/** A sequelize-pool instance. */
interface Pool {
  maxSize: number
  available: number
  using: number
}

interface Sequelize {
  getDialect(): string
  connectionManager: { pool: Pool | { read: Pool; write: Pool } }
}

type ConnectionOptions = { type?: string; useMaster?: boolean; logging?: unknown } | undefined

/** `query()` passes on all of its options, and always sets this one. A transaction passes only its id and type. */
const isForQuery = (options: ConnectionOptions) => Object.hasOwn(options ?? {}, 'logging')

/** How Sequelize chooses between its two pools under `replication`. */
const getPartition = (options: ConnectionOptions) =>
  options?.type === 'SELECT' && !options.useMaster ? 'read' : 'write'

export const sequelize: Library = {
  name: 'sequelize',
  createAdapter(target) {
    if (!hasMethods(target, 'getDialect', 'authenticate', 'transaction')) return undefined
    // Up to version 5 it runs on Bluebird, which mixes up the async contexts of requests.
    if ('Promise' in target.constructor) throw createCannotWatchError('it requires Sequelize 6')
    const instance = target as Sequelize
    if (instance.getDialect() === 'sqlite') throw createCannotWatchError('Sequelize uses no pool for SQLite')
    const manager = instance.connectionManager
    const isReplicated = 'read' in manager.pool
    const pools = 'read' in manager.pool ? [manager.pool.read, manager.pool.write] : [manager.pool]
    return {
      counts: () => ({
        limit: sumBy(pools, (pool) => pool.maxSize),
        ...(isReplicated && { partitionLimit: Math.min(...pools.map((pool) => pool.maxSize)) }),
        idle: sumBy(pools, (pool) => pool.available),
        used: sumBy(pools, (pool) => pool.using)
      }),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        for (const pool of pools) {
          yield wrapMethod(pool, 'release', recorder.wrapRelease)
          yield wrapMethod(pool, 'destroy', recorder.wrapRelease)
        }
        // The pool's own `acquire` runs after async hooks, when the application's frame is no longer on the stack.
        yield wrapMethod(manager, 'getConnection', (getConnection) => {
          return function caller(...args) {
            const options = args[0] as ConnectionOptions
            const partition = isReplicated ? getPartition(options) : undefined
            const checkout = recorder.beginCheckout(caller, isForQuery(options) ? 'library' : 'app', partition)
            return recorder.wrapPromise(checkout, recorder.callAcquire(checkout, getConnection, this, args))
          }
        })
      }
    }
  }
}
