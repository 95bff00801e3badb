// postgres.js 4. Its events identify a database and a connection, but not the `postgres()` instance.
// https://github.com/porsager/postgres, src/pool.js

import { sumBy } from '../../model/math'
import { createCannotWatchError, hasMethods, type Library } from '../adapter'
import type { ChannelObserver, ObserverContext } from './observer'
import { type PoolEvent, type PoolStats, PostgresDatabase, type Query, type Trace } from './postgres-database'

interface Sql {
  options: { max: number; database: string }
  stats?: PoolStats
}

const getChannelKey = (database: string) => `postgres.js ${database}`

export const postgres: Library = {
  name: 'postgres.js',
  createAdapter(target) {
    if (typeof target !== 'function' || !hasMethods(target, 'begin', 'unsafe', 'listen')) return undefined
    const sql = target as unknown as Sql
    if (sql.stats === undefined) throw createCannotWatchError('it requires postgres.js 4')
    return {
      channelKey: getChannelKey(sql.options.database),
      counts: () => ({ limit: sql.options.max, idle: sql.stats?.idle })
    }
  }
}

export function observePostgres(context: ObserverContext): ChannelObserver {
  const kQuery = Symbol('loopwatch.query')
  type QueryTrace = Trace & { [kQuery]?: Query }
  const databases = new Map<string, PostgresDatabase>()
  const connectTraces = new WeakSet<Trace>()

  function createDatabase(name: string): PostgresDatabase {
    const channelKey = getChannelKey(name)
    const getTracker = () => context.findExplicitTracker(channelKey) ?? context.getAutomaticTracker()
    return new PostgresDatabase(name, getTracker, context.getCurrentOwner)
  }

  const getDatabase = ({ database }: { database: string }) => databases.getOrInsertComputed(database, createDatabase)

  context.subscribe('postgres:pool', function caller(event: PoolEvent) {
    getDatabase(event).onPoolEvent(event, caller)
  })

  context.subscribe('tracing:postgres:query:start', (trace: QueryTrace) => getDatabase(trace).onQueryStart())
  context.subscribe('tracing:postgres:query:end', (trace: QueryTrace) => {
    trace[kQuery] = getDatabase(trace).onQuerySubmitted(trace)
  })
  context.subscribe('tracing:postgres:query:asyncStart', (trace: QueryTrace) => {
    const query = trace[kQuery]
    if (query !== undefined) getDatabase(trace).onQuerySettled(query)
  })

  context.subscribe('tracing:postgres:transaction:start', function caller(trace: Trace) {
    getDatabase(trace).onTransactionStart(trace, caller)
  })
  context.subscribe('tracing:postgres:transaction:end', (trace: Trace) => getDatabase(trace).onTransactionSubmitted())
  context.subscribe('tracing:postgres:transaction:asyncStart', (trace: Trace) =>
    getDatabase(trace).onTransactionSettled(trace)
  )

  context.subscribe('tracing:postgres:connect:start', (trace: Trace) => {
    connectTraces.add(trace)
    getDatabase(trace).connectingCount++
  })
  context.subscribe('tracing:postgres:connect:asyncStart', (trace: Trace) => {
    if (connectTraces.delete(trace)) getDatabase(trace).connectingCount--
  })

  return {
    getCounts() {
      const automatic = [...databases.values()].filter(({ name }) => !context.findExplicitTracker(getChannelKey(name)))
      // No event has the limit.
      return { limit: Infinity, idle: sumBy(automatic, (database) => database.idleCount) }
    },
    beat() {
      for (const database of databases.values()) database.poll()
    },
    tick() {
      for (const [name, database] of databases) if (database.isUnused) databases.delete(name)
    }
  }
}
