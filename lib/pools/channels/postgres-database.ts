// Derives checkouts from the events of postgres.js for one database name. A connection is held by its lease (a
// transaction or a reserve() call), or else by the oldest of its pipelined queries, for which the later ones wait.

import { BACKGROUND, type Owner } from '../../instrumentation/context/owner'
import type { PoolCheckout } from '../checkout'
import { LinkedList } from '../linked-list'
import type { PoolTracker } from '../pool-tracker'

export interface PoolStats {
  connections: number
  opening: number
  idle: number
  waiting: number
}

/** The context of a traced operation. The library fills in its connection later, without an event. */
export interface Trace {
  database: string
  connection: number | null
  host: string | null
  port: number | null
  command?: string | null
  complete?: number | null
}

export interface PoolEvent extends Trace {
  event: 'open' | 'idle' | 'wait' | 'lease' | 'release' | 'close'
  kind?: 'transaction' | 'reserve'
  stats: PoolStats
}

export interface Query {
  trace: Trace
  owner: Owner
  checkout: PoolCheckout | undefined
  /** The pool's queue, or a connection's pipeline. Undefined while the query may be part of a lease. */
  list: LinkedList<Query> | undefined
  previous: Query | undefined
  next: Query | undefined
}

interface Lease {
  checkout: PoolCheckout
  queryCount: number
  isListening: boolean
}

interface Connection {
  partition: string
  pipeline: LinkedList<Query>
  lease: Lease | undefined
}

const getSize = ({ connections, opening }: PoolStats) => connections + opening

export class PostgresDatabase {
  connectingCount = 0
  readonly #getTracker: () => PoolTracker
  readonly #getCurrentOwner: () => Owner
  readonly #connections = new Map<number | null, Connection>()
  readonly #queuedQueries = new LinkedList<Query>()
  /** Queries that were neither sent nor queued when they were submitted. Most belong to a lease. */
  readonly #deferredQueries = new Set<Query>()
  readonly #waitingTransactions = new Map<Trace, PoolCheckout>()
  readonly #waitingReserves = new Set<PoolCheckout>()
  /** Transactions that have a lease, but whose trace does not have its connection yet. */
  #unmatchedLeaseCount = 0
  /** Transactions that will reach the pool's queue in the next microtasks. */
  #submittingCount = 0
  #queryState: 'none' | 'submitting' | 'queued' = 'none'
  #lastEvent: PoolEvent | undefined
  #lastWaitEvent: PoolEvent | undefined

  constructor(
    readonly name: string,
    getTracker: () => PoolTracker,
    getCurrentOwner: () => Owner
  ) {
    this.#getTracker = getTracker
    this.#getCurrentOwner = getCurrentOwner
  }

  get idleCount(): number {
    return [...this.#connections.values()].filter((connection) => !isHeld(connection)).length
  }

  get isUnused(): boolean {
    return this.#connections.size + this.#deferredQueries.size + this.#waiterCount + this.connectingCount === 0
  }

  get #waiterCount(): number {
    return this.#queuedQueries.size + this.#waitingTransactions.size + this.#waitingReserves.size
  }

  onPoolEvent(event: PoolEvent, caller: Function): void {
    const previous = this.#lastEvent
    this.#lastEvent = event
    this.#dispatchQueuedQueries()
    if (event.event === 'wait') this.#onWait(event, previous, caller)
    else if (event.event === 'lease' && event.kind === 'transaction') this.#unmatchedLeaseCount++
    else if (event.event === 'lease') this.#onReserveLease(event, previous, caller)
    else if (event.event === 'open') this.#getConnection(event)
    else if (event.event !== 'idle') this.#endLease(event)
    if (event.event === 'close') this.#connections.delete(event.connection)
    // A reserve() call that times out or is cancelled leaves the queue without an event.
    for (const checkout of this.#waitingReserves) {
      if (this.#waitingReserves.size <= event.stats.waiting) break
      this.#waitingReserves.delete(checkout)
      checkout.ended()
    }
  }

  onQueryStart(): void {
    this.#queryState = 'submitting'
    // The first query of a transaction is its BEGIN.
    if (this.#unmatchedLeaseCount > 0) this.#matchTransactions()
  }

  onQuerySubmitted(trace: Trace): Query | undefined {
    const isQueued = this.#queryState === 'queued'
    this.#queryState = 'none'
    if (trace.complete !== null) return undefined
    const owner = this.#getCurrentOwner()
    const query: Query = { trace, owner, checkout: undefined, list: undefined, previous: undefined, next: undefined }
    if (trace.connection !== null) this.#addToPipeline(query)
    else if (isQueued) this.#append(query, this.#queuedQueries)
    else this.#deferredQueries.add(query)
    return query
  }

  onQuerySettled(query: Query): void {
    this.#dispatchQueuedQueries()
    const { list, trace } = query
    if (list !== undefined) {
      list.remove(query)
      query.checkout?.ended()
      if (list !== this.#queuedQueries) list.head?.checkout?.acquired()
      return
    }
    this.#deferredQueries.delete(query)
    const lease = this.#getLease(query)
    if (lease === undefined) return
    lease.queryCount++
    lease.isListening ||= trace.command === 'LISTEN'
  }

  onTransactionStart(trace: Trace, caller: Function): void {
    this.#waitingTransactions.set(trace, this.#getTracker().beginCheckout(caller, 'app'))
  }

  /** The library joins the queue one microtask after begin(), and so before the microtask that is added here. */
  onTransactionSubmitted(): void {
    this.#submittingCount++
    void Promise.resolve().then(() => this.#submittingCount--)
  }

  onTransactionSettled(trace: Trace): void {
    this.#waitingTransactions.get(trace)?.ended()
    this.#waitingTransactions.delete(trace)
  }

  poll(): void {
    this.#unmatchedLeaseCount = 0
    this.#dispatchQueuedQueries()
    for (const query of this.#deferredQueries) {
      if (query.trace.connection === null || this.#getLease(query) !== undefined) continue
      this.#deferredQueries.delete(query)
      this.#addToPipeline(query)
    }
    // The pool opens a connection for any waiter unless it is at its limit.
    if (this.connectingCount === 0) this.#markWaitersAsQueued()
  }

  #markWaitersAsQueued(): void {
    for (const { partition, pipeline } of this.#connections.values()) {
      if (pipeline.size < 2 || this.#lastEvent === undefined) continue
      const queue = { partition, limit: getSize(this.#lastEvent.stats) }
      for (const { checkout } of pipeline.toArray()) checkout?.queued(queue)
    }
    const limit = this.#waiterCount > 0 && this.#lastWaitEvent ? getSize(this.#lastWaitEvent.stats) : 0
    if (limit === 0) return
    // A primary and its replica usually share the database name. The waiters belong to the one that is full.
    const servers = Map.groupBy(this.#connections.values().filter(isHeld), ({ partition }) => partition)
    const fullServers = [...servers.keys()].filter((partition) => (servers.get(partition)?.length ?? 0) >= limit)
    const queue = { partition: fullServers.length === 1 ? fullServers[0] : this.name, limit }
    for (const { checkout } of this.#queuedQueries.toArray()) checkout?.queued(queue)
    for (const checkout of [...this.#waitingTransactions.values(), ...this.#waitingReserves]) checkout.queued(queue)
  }

  /** Published when a caller joins the queue, and again after any other event that leaves the queue non-empty. */
  #onWait(event: PoolEvent, previous: PoolEvent | undefined, caller: Function): void {
    this.#lastWaitEvent = event
    const hasNewWaiter =
      previous === undefined || previous.event === 'wait' || event.stats.waiting > previous.stats.waiting
    if (this.#queryState !== 'none') this.#queryState = 'queued'
    // reserve() has no tracing channel, and is the only other kind of waiter.
    else if (hasNewWaiter && this.#submittingCount === 0 && event.stats.waiting > this.#queuedQueries.size)
      this.#waitingReserves.add(this.#getTracker().beginCheckout(caller, 'app'))
  }

  #onReserveLease(event: PoolEvent, previous: PoolEvent | undefined, caller: Function): void {
    const [waiter] = this.#waitingReserves
    // With an empty queue, the event is in the context of the reserve() call.
    const isDirect = (previous?.stats.waiting ?? 0) === 0
    if (isDirect) return this.#beginLease(event, this.#getTracker().beginCheckout(caller, 'app'))
    if (waiter !== undefined) this.#waitingReserves.delete(waiter)
    this.#beginLease(event, waiter ?? this.#getTracker().beginCheckout(undefined, 'app', BACKGROUND))
  }

  #matchTransactions(): void {
    for (const [trace, checkout] of this.#waitingTransactions) {
      if (trace.connection === null) continue
      this.#waitingTransactions.delete(trace)
      this.#beginLease(trace, checkout)
      if (--this.#unmatchedLeaseCount === 0) return
    }
  }

  #beginLease(trace: Trace, checkout: PoolCheckout): void {
    const connection = this.#getConnection(trace)
    const lease = { checkout, queryCount: 0, isListening: false }
    const isExecuting = () =>
      this.#deferredQueries.values().some((query) => query.trace.connection === trace.connection)
    connection.lease?.checkout.ended()
    connection.lease = lease
    checkout.partition = connection.partition
    checkout.acquired(() => (lease.isListening || isExecuting() ? undefined : lease.queryCount))
  }

  #endLease({ connection: id }: PoolEvent): void {
    const connection = this.#connections.get(id)
    connection?.lease?.checkout.ended()
    if (connection !== undefined) connection.lease = undefined
  }

  /** The holder of a reserved connection is inferred from the order of the queue, so its first query corrects it. */
  #getLease({ trace, owner }: Query): Lease | undefined {
    const connection = this.#connections.get(trace.connection)
    if (connection?.lease?.queryCount === 0 && connection.lease.checkout.owner !== owner)
      this.#beginLease(trace, this.#getTracker().beginCheckout(undefined, 'app', owner))
    return connection?.lease
  }

  #dispatchQueuedQueries(): void {
    for (
      let query = this.#queuedQueries.head;
      query && query.trace.connection !== null;
      query = this.#queuedQueries.head
    ) {
      this.#queuedQueries.remove(query)
      this.#addToPipeline(query)
    }
  }

  #addToPipeline(query: Query): void {
    const { partition, pipeline } = this.#getConnection(query.trace)
    const checkout = this.#append(query, pipeline)
    checkout.partition = partition
    if (pipeline.size === 1) checkout.acquired()
  }

  /** A query runs in a microtask of its own, so it has no stack to capture. */
  #append(query: Query, list: LinkedList<Query>): PoolCheckout {
    query.list = list
    list.append(query)
    query.checkout ??= this.#getTracker().beginCheckout(undefined, 'library', query.owner)
    return query.checkout
  }

  #getConnection({ connection: id, host, port }: Trace): Connection {
    let connection = this.#connections.get(id)
    if (connection === undefined) {
      connection = { partition: `${this.name}/${host}:${port}`, pipeline: new LinkedList(), lease: undefined }
      this.#connections.set(id, connection)
    }
    return connection
  }
}

const isHeld = ({ lease, pipeline }: Connection) => lease !== undefined || pipeline.size > 0
