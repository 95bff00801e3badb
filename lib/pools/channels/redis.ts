// A node-redis pool publishes one event, when it grants a client to a task. With no event for a request or a release, a
// wait is known only once it has ended, and there are no current counts. The pool grants a released client in the
// context of its previous holder, so the task that receives it has no known owner.
// https://github.com/redis/node-redis, packages/client/lib/client/pool.ts

import { createFinding } from '../../analysis/create-finding'
import { getRouteShares } from '../../analysis/shares'
import { now } from '../../instrumentation/clock'
import { BACKGROUND, type Owner, type Route } from '../../instrumentation/context/owner'
import type { Finding } from '../../model/finding'
import { getOverlapMs, type TimeRange } from '../../model/math'
import { STARVATION_ADVICE } from '../advice'
import { REPORT_INTERVAL_MS } from '../starvation-detector'
import type { ChannelObserver, ObserverContext } from './observer'

/** The latest grant of one client. */
interface Grant {
  /** The client id without its random suffix: the host, port and database. It never appears in any output. */
  server: string
  /** The context of the event. After a hand-off, it is that of an earlier holder. */
  contextOwner: Owner
  route: Route
  /** On the `now()` clock. */
  time: number
  /** Whether `watchPool()` tracks the client's pool. */
  isIgnored: boolean
}

/** A direct grant follows its request within microseconds. */
const MAX_DIRECT_GRANT_MS = 0.05
const MAX_CLIENTS = 10_000

let latestGrant: Grant | undefined

/** Call it from a task that an adapter records. The pool runs a task directly after it publishes the grant. */
export function ignoreLatestGrant(): void {
  if (latestGrant !== undefined) latestGrant.isIgnored = true
}

export function observeRedis(context: ObserverContext): ChannelObserver {
  const { clock, settings } = context
  /** By client id. */
  const grants = new Map<string, Grant>()
  let pendingFinding: Finding | undefined
  let nextReportTime = -Infinity
  let lastTransferTime = -Infinity

  /** Every client of the pool was in use throughout `wait`, by its latest task from the time of that task's grant. */
  function describeWait(server: string, wait: TimeRange): Finding | undefined {
    const elapsedMs = wait.end - wait.start
    const start = clock.getTimeBefore(elapsedMs)
    const durationMs = clock.now() - start
    const holders = [...grants.values()].filter((grant) => grant.server === server && !grant.isIgnored)
    const usages = holders.map(({ route, time }) => ({ route, ms: getOverlapMs({ start: time, end: wait.end }, wait) }))
    const routes = getRouteShares(usages, elapsedMs * holders.length)
    // Without a known holder, this may be background work that uses the pool as its concurrency limit.
    if (durationMs <= settings.waitMs || routes.length === 0) return undefined
    return createFinding({
      kind: 'pool-starvation',
      time: clock.toEpochTime(start),
      durationMs,
      routes,
      pool: { name: settings.name, limit: holders.length, used: holders.length, idle: 0, waiting: 1 },
      delayedRequests: 0,
      advice: STARVATION_ADVICE.exhausted
    })
  }

  context.subscribe('node-redis:pool:connection-wait', (event: { clientId: string; waitStartTimestamp: number }) => {
    const { clientId, waitStartTimestamp: start } = event
    const [time, contextOwner, previous] = [now(), context.getCurrentOwner(), grants.get(clientId)]
    const hasWaited = time - start > MAX_DIRECT_GRANT_MS
    const isHandOff = hasWaited && previous?.contextOwner === contextOwner
    if (isHandOff && time - start > settings.waitMs && time >= nextReportTime && !previous.isIgnored) {
      pendingFinding = describeWait(previous.server, { start, end: time })
      nextReportTime = time + (pendingFinding === undefined ? settings.waitMs : REPORT_INTERVAL_MS)
    }
    if (isHandOff) lastTransferTime = time
    // A new client is granted in the context of the task that it was created for, which a hand-off may have served.
    const route = lastTransferTime < start ? contextOwner.route : BACKGROUND.route
    const server = previous?.server ?? clientId.replace(/-\w+$/, '')
    latestGrant = { server, contextOwner, route, time, isIgnored: false }
    if (previous !== undefined || grants.size < MAX_CLIENTS) grants.set(clientId, latestGrant)
  })

  context.defer(() => (latestGrant = undefined))
  context.subscribe('node-redis:connection:closed', ({ clientId }: { clientId: string }) => grants.delete(clientId))

  return {
    beat() {
      if (pendingFinding !== undefined) context.emit(pendingFinding)
      pendingFinding = undefined
    }
  }
}
