// mysql2 traces getConnection(). The pool is known only from the first connection that it provides, and its `enqueue` and
// `release` events supply the rest: https://github.com/sidorares/node-mysql2, lib/base/pool.js.

import type { Socket } from 'node:net'
import { reportFailure } from '../../instrumentation/failure'
import type { Undo } from '../adapter'
import { addListeners, type Emitter } from '../adapters/add-listeners'
import type { PoolCheckout } from '../checkout'
import { isInWrappedCall } from '../checkout-recorder'
import { createDriverProbe } from '../driver-connection'
import { ConnectionTable, type PooledConnection } from './connection-table'
import type { ChannelObserver, ObserverContext } from './observer'

interface Pool extends Emitter {
  config: { connectionLimit: number }
}

interface Connection {
  config: { pool: Pool; database?: string }
  stream: Socket
}

interface KnownPool {
  partition: string
  limit: number
  undos: Undo[]
}

export function observeMysql2(context: ObserverContext): ChannelObserver {
  const kCheckout = Symbol('loopwatch.checkout')
  type Trace = { database: string; result?: Connection; [kCheckout]?: PoolCheckout }
  const connections = new ConnectionTable<Connection>()
  const pools = new Map<Pool, KnownPool>()
  let poolCount = 0
  /** The checkout of the getConnection() call in progress. */
  let currentCheckout: PoolCheckout | undefined

  function addPool({ config: { pool, database = '' } }: Connection): KnownPool {
    const queue = { partition: `#${++poolCount}`, limit: Number(pool.config.connectionLimit) || Infinity }
    const listeners = {
      enqueue: () => currentCheckout?.queued(queue),
      release: (connection: Connection) => connections.get(connection)?.checkout?.ended()
    }
    // The first calls came before the listeners. All but the first `limit` of them were queued.
    const waiters = context.getAutomaticTracker().table.waiting.toArray()
    const ownWaiters = waiters.filter((waiter) => waiter.partition === database && waiter.queue === undefined)
    for (const waiter of ownWaiters.slice(queue.limit)) waiter.queued(queue)
    return { ...queue, undos: [...addListeners(pool, listeners, reportFailure)] }
  }

  function removePool(pool: Pool): void {
    for (const undo of pools.get(pool)?.undos ?? []) undo()
    pools.delete(pool)
  }

  function describeConnection(connection: Connection): PooledConnection {
    const { partition, limit } = pools.getOrInsertComputed(connection.config.pool, () => addPool(connection))
    const { stream } = connection
    const isClosed = () => stream.destroyed || stream.writableEnded
    return { partition, limit, idleProbe: createDriverProbe(connection), isClosed }
  }

  context.subscribe('tracing:mysql2:pool:connect:start', function caller(trace: Trace) {
    currentCheckout = isInWrappedCall() ? undefined : context.getAutomaticTracker().beginCheckout(caller, 'app')
    if (currentCheckout !== undefined) currentCheckout.partition = trace.database
    trace[kCheckout] = currentCheckout
  })

  context.subscribe(
    'tracing:mysql2:pool:connect:asyncStart',
    ({ result: connection, [kCheckout]: checkout }: Trace) => {
      if (connection === undefined) return checkout?.ended()
      if (checkout === undefined) return connections.remove(connection)
      // A hand-off to a waiter emits no `release`.
      connections.get(connection)?.checkout?.ended()
      connections.acquire(connection, checkout, describeConnection)
    }
  )

  context.defer(() => pools.keys().forEach(removePool))

  return {
    getCounts: () => connections.getCounts(),
    // destroy() emits no event.
    beat: () => connections.removeClosed(),
    tick() {
      const activePools = new Set(connections.keys().map(({ config }) => config.pool))
      for (const pool of pools.keys()) if (!activePools.has(pool)) removePool(pool)
    }
  }
}
