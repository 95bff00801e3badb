import { sumBy } from '../../model/math'
import type { IdleProbe, PoolReading } from '../adapter'
import type { PoolCheckout } from '../checkout'

export interface PooledConnection {
  partition: string
  /** The limit of `partition`. `Infinity` if it is unknown. */
  limit: number
  /** The latest checkout. */
  checkout?: PoolCheckout
  idleProbe?: IdleProbe
  isClosed(): boolean
}

/** Exceeds what a process opens between two ticks, unless it creates a connection for every call. */
const MAX_CONNECTIONS = 50_000

/** The open connections of an automatic pool. */
export class ConnectionTable<Key> extends Map<Key, PooledConnection> {
  /** Records that `checkout` holds the connection `key`. `create` is called only for a new connection. */
  acquire(key: Key, checkout: PoolCheckout, create: (key: Key) => PooledConnection): void {
    let connection = this.get(key)
    if (connection === undefined) {
      connection = create(key)
      if (this.size < MAX_CONNECTIONS) this.set(key, connection)
    }
    connection.checkout = checkout
    checkout.partition = connection.partition
    checkout.acquired(connection.idleProbe)
  }

  /** Forgets the connection, and ends its checkout. */
  remove(key: Key): void {
    this.get(key)?.checkout?.ended()
    this.delete(key)
  }

  removeClosed(): void {
    for (const [key, connection] of this) if (connection.isClosed()) this.remove(key)
  }

  getCounts(): PoolReading {
    const connections = [...this.values()].filter((connection) => !connection.isClosed())
    const limits = new Map(connections.map(({ partition, limit }) => [partition, limit]))
    return {
      limit: sumBy([...limits.values()], (limit) => limit) || Infinity,
      idle: connections.filter(({ checkout }) => checkout?.state !== 'held').length
    }
  }
}
