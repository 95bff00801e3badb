import { sumBy } from '../../../model/math'
import type { PoolReading } from '../../adapter'
import { getField } from './fields'

// The public `stats` omit the limits, and do not exist on the agents of undici 5 and 6.

/** An agent's entry for an origin: behind a `WeakRef` in undici 5, and in a record in some releases of 7. */
type Entry = { deref?(): object | undefined; dispatcher?: object }

const ENV_PROXY_AGENTS = ['no proxy agent', 'http proxy agent', 'https proxy agent']

/** A `ProxyAgent` leaves the pooling to an agent of its own. */
export const unwrapProxyAgent = (dispatcher: object): object => getField(dispatcher, 'proxy agent') ?? dispatcher

/** The agents that keep a pool for each origin: itself, or those of an `EnvHttpProxyAgent`. A pool or client has none. */
export function getAgents(dispatcher: object): object[] {
  const parts = new Set(ENV_PROXY_AGENTS.map((name) => unwrapProxyAgent(getField(dispatcher, name) ?? dispatcher)))
  return [...parts].filter((part) => getField(part, 'clients') instanceof Map)
}

const getPools = (agent: object): object[] =>
  [...(getField<Map<string, Entry>>(agent, 'clients')?.values() ?? [])].flatMap(
    (entry) => (entry.deref ? entry.deref() : (entry.dispatcher ?? entry)) ?? []
  )

const getClients = (pool: object): object[] => getField<object[]>(pool, 'clients')?.flatMap(getClients) ?? [pool]

const getRunningCount = (client: object) => getField<number>(client, 'running') ?? 0

const isIdle = (client: object) => Boolean(getField(client, 'connected')) && !getField(client, 'size')

/**
 * How many requests a connection can carry now. Whether it will pipeline depends on the requests (a POST never does),
 * and whether it has HTTP/2 on the server, so it counts as one until it has taken more.
 */
function getCapacity(client: object): number {
  const running = getRunningCount(client)
  if (running <= 1 || getField(client, 'busy')) return Math.max(1, running)
  const { pipelining = 1 } = client as { pipelining?: number }
  return pipelining > running ? pipelining : (getField<number>(client, 'max concurrent streams') ?? running)
}

/** @param defaultLimit For a dispatcher that hides its connections. */
function getLimit(pool: object, defaultLimit = Infinity): number {
  const members = getField<object[]>(pool, 'clients')
  // A proxy that is used without a tunnel gets a pool that ignores `connections`.
  if (getField(pool, 'proxy headers') !== undefined) return Infinity
  if (members === undefined) return 'pipelining' in pool ? getCapacity(pool) : defaultLimit
  if ('upstreams' in pool) return sumBy(members, (member) => getLimit(member)) || Infinity
  const connections = getField<number | null>(pool, 'connections') || Infinity
  return connections + sumBy(members, (client) => getCapacity(client) - 1)
}

/** A factory can give each origin its own limit. */
function getPartitionLimit(agent: object, pools: object[]): number {
  const configured = getField<{ connections?: number }>(agent, 'options')?.connections || Infinity
  if (pools.length === 0) return configured
  return pools.reduce((minimum, pool) => Math.min(minimum, getLimit(pool, configured)), Infinity)
}

export function getCounts(dispatcher: object): PoolReading {
  const agents = getAgents(dispatcher)
  const [agent] = agents
  const pools = agent === undefined ? [dispatcher] : agents.flatMap(getPools)
  const clients = pools.flatMap(getClients)
  return {
    ...(agent === undefined
      ? { limit: getLimit(dispatcher) }
      : { limit: Infinity, partitionLimit: getPartitionLimit(agent, pools) }),
    idle: clients.filter(isIdle).length,
    used: sumBy(clients, getRunningCount)
  }
}
