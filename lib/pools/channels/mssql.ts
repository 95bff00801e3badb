// https://github.com/tediousjs/node-mssql, lib/base/connection-pool.js

import type { PoolCheckout } from '../checkout'
import { isInWrappedCall } from '../checkout-recorder'
import { createDriverProbe } from '../driver-connection'
import { ConnectionTable } from './connection-table'
import type { ChannelObserver, ObserverContext } from './observer'

interface ConnectionEvent {
  poolId: number
  requestId?: number
  connectionId: number
}

/** Only connect() publishes the limit. Without it, a wait this long is assumed to be for a holder, not for a login. */
const MAX_LOGIN_MS = 1000
const MAX_POOLS = 1000

export function observeMssql(context: ObserverContext): ChannelObserver {
  const kCheckout = Symbol('loopwatch.checkout')
  type Trace = Omit<ConnectionEvent, 'connectionId'> & { result?: object; [kCheckout]?: PoolCheckout }
  /** By partition. */
  const limits = new Map<string, number>()
  const connections = new ConnectionTable<number>()
  /** Only this event has the connection id. The trace that it belongs to settles a few microtasks later. */
  const grants: ConnectionEvent[] = []
  let hasUnknownLimit = false

  context.subscribe('tracing:mssql:connect:start', (trace: { poolId: number; poolConfig: { max: number } }) => {
    if (limits.size < MAX_POOLS) limits.set(String(trace.poolId), trace.poolConfig.max)
  })
  context.subscribe('mssql:pool:close', ({ poolId }: ConnectionEvent) => limits.delete(String(poolId)))

  context.subscribe('tracing:mssql:pool:acquire:start', function caller(trace: Trace) {
    if (isInWrappedCall()) return
    const tracker = context.getAutomaticTracker()
    const checkout = tracker.beginCheckout(caller, 'app')
    trace[kCheckout] = checkout
    const partition = String(trace.poolId)
    const limit = limits.get(partition)
    hasUnknownLimit ||= limit === undefined
    if (tracker.table.countInPartition(checkout, partition) > (limit ?? Infinity)) checkout.queued({ partition, limit })
  })

  context.subscribe('mssql:connection:acquire', (grant: ConnectionEvent) => grants.push(grant))

  context.subscribe('tracing:mssql:pool:acquire:asyncStart', (trace: Trace) => {
    const { poolId, requestId, result, [kCheckout]: checkout } = trace
    const index = grants.findIndex((grant) => grant.poolId === poolId && grant.requestId === requestId)
    const [grant] = result === undefined || index === -1 ? [] : grants.splice(index, 1)
    if (grant === undefined) return checkout?.ended()
    if (checkout === undefined) return connections.remove(grant.connectionId)
    connections.acquire(grant.connectionId, checkout, () => ({
      partition: String(poolId),
      limit: limits.get(String(poolId)) ?? Infinity,
      idleProbe: createDriverProbe(result),
      isClosed: () => false
    }))
  })

  context.subscribe('mssql:connection:release', ({ connectionId }: ConnectionEvent) =>
    connections.get(connectionId)?.checkout?.ended()
  )
  context.subscribe('mssql:connection:destroy', ({ connectionId }: ConnectionEvent) => connections.remove(connectionId))

  return {
    getCounts: () => connections.getCounts(),
    beat() {
      // Any that remain belong to acquisitions that began before the subscription.
      grants.length = 0
      if (!hasUnknownLimit) return
      const deadline = context.clock.now() - MAX_LOGIN_MS
      for (const waiter of context.getAutomaticTracker().table.waiting.toArray()) {
        const { partition = '', requestTime } = waiter
        if (requestTime < deadline && !limits.has(partition)) waiter.queued({ partition })
      }
    }
  }
}
