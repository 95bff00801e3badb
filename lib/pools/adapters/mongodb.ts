// Uses only the driver's connection pool events. They do not link a checkout to its request, so this adapter mirrors the
// wait queue: https://github.com/mongodb/node-mongodb-native, src/cmap/connection_pool.ts, processWaitQueue().

import { now } from '../../instrumentation/clock'
import { sumBy } from '../../model/math'
import { type Checkout, hasMethods, type Library } from '../adapter'
import { addListeners, type Emitter } from './add-listeners'

interface MongoClient extends Emitter {
  options: { maxPoolSize: number }
}

interface PoolEvent {
  address: string
  connectionId: number
  durationMS: number
}

interface Waiter {
  checkout: Checkout
  requestTime: number
  /** The connection that is being opened for this waiter. */
  connectionId?: number
}

/** The pool of one server. */
interface ServerPool {
  waiters: Set<Waiter>
  /** By connection id. The value is undefined while the connection is idle. */
  connections: Map<number, Checkout | undefined>
}

/** `durationMS` is in whole milliseconds, and a garbage collection can separate the driver's clock reading from ours. */
const TIMING_TOLERANCE_MS = 50

const createServerPool = (): ServerPool => ({ waiters: new Set(), connections: new Map() })

/** Removes the waiter that receives `connectionId`, and those ahead of it that were aborted, which emits no event. */
function takeServedWaiter({ waiters }: ServerPool, { connectionId, durationMS }: PoolEvent): Checkout | undefined {
  const earliestStart = now() - durationMS - TIMING_TOLERANCE_MS
  for (const waiter of waiters) {
    if (waiter.connectionId !== undefined && waiter.connectionId !== connectionId) continue
    waiters.delete(waiter)
    if (waiter.requestTime >= earliestStart) return waiter.checkout
    waiter.checkout.ended()
  }
  return undefined
}

/** Waiters have individual timeouts, so the one that failed is identified by its duration. */
function endFailedWaiter({ waiters }: ServerPool, { durationMS }: PoolEvent): void {
  const start = now() - durationMS
  let closest: Waiter | undefined
  for (const waiter of waiters) {
    if (closest !== undefined && Math.abs(waiter.requestTime - start) >= Math.abs(closest.requestTime - start)) break
    closest = waiter
  }
  if (closest !== undefined && waiters.delete(closest)) closest.checkout.ended()
}

export const mongodb: Library = {
  name: 'mongodb',
  createAdapter(target) {
    if (!hasMethods(target, 'db', 'startSession', 'on')) return undefined
    const client = target as MongoClient
    const pools = new Map<string, ServerPool>()
    const getPool = ({ address }: PoolEvent) => pools.getOrInsertComputed(address, createServerPool)
    const countIdle = ({ connections }: ServerPool) => [...connections.values()].filter((holder) => !holder).length
    return {
      counts: () => ({
        limit: Infinity,
        partitionLimit: client.options.maxPoolSize || Infinity,
        idle: sumBy([...pools.values()], countIdle)
      }),
      observe(ask, onFailure) {
        const listeners = {
          connectionCheckOutStarted: function caller(event: PoolEvent) {
            const requestTime = now()
            const checkout = ask({ caller, returnedBy: 'library', partition: event.address })
            getPool(event).waiters.add({ checkout, requestTime, connectionId: undefined })
          },
          connectionCreated(event: PoolEvent) {
            const waiter = getPool(event)
              .waiters.values()
              .find(({ connectionId }) => connectionId === undefined)
            if (waiter !== undefined) waiter.connectionId = event.connectionId
          },
          connectionReady(event: PoolEvent) {
            const { connections, waiters } = getPool(event)
            connections.set(event.connectionId, undefined)
            // A connection that was opened for `minPoolSize` is not checked out at once, and reserves no waiter.
            const waiter = waiters.values().find(({ connectionId }) => connectionId === event.connectionId)
            if (waiter !== undefined) queueMicrotask(() => (waiter.connectionId = undefined))
          },
          connectionCheckedOut(event: PoolEvent) {
            const pool = getPool(event)
            const checkout = takeServedWaiter(pool, event)
            pool.connections.set(event.connectionId, checkout)
            checkout?.acquired()
          },
          connectionCheckOutFailed: (event: PoolEvent) => endFailedWaiter(getPool(event), event),
          connectionCheckedIn(event: PoolEvent) {
            const connections = pools.get(event.address)?.connections
            connections?.get(event.connectionId)?.ended()
            connections?.set(event.connectionId, undefined)
          },
          connectionClosed(event: PoolEvent) {
            const pool = pools.get(event.address)
            pool?.connections.get(event.connectionId)?.ended()
            pool?.connections.delete(event.connectionId)
            const waiter = pool?.waiters.values().find(({ connectionId }) => connectionId === event.connectionId)
            if (waiter !== undefined) waiter.connectionId = undefined
          },
          connectionPoolClosed(event: PoolEvent) {
            const { waiters, connections } = getPool(event)
            for (const { checkout } of waiters) checkout.ended()
            for (const checkout of connections.values()) checkout?.ended()
            pools.delete(event.address)
          }
        }
        return addListeners(client, listeners, onFailure)
      }
    }
  }
}
