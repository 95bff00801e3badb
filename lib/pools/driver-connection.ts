import type { Socket } from 'node:net'
import type { IdleProbe } from './adapter'

/** A connection of pg, mysql, mysql2 or tedious, whichever pool holds it. None has a public API for these facts. */
interface DriverConnection {
  /** pg */
  connection?: { stream?: unknown }
  readyForQuery?: boolean
  /** mysql2 */
  stream?: unknown
  _command?: unknown
  /** mysql */
  _socket?: unknown
  _protocol?: { _queue?: unknown[] }
  /** tedious */
  socket?: unknown
  request?: unknown
}

export function getDriverSocket(value: unknown): Socket | undefined {
  const connection = value as DriverConnection | undefined
  const socket = connection?.connection?.stream ?? connection?.stream ?? connection?._socket ?? connection?.socket
  return typeof (socket as Socket | undefined)?.bytesRead === 'number' ? (socket as Socket) : undefined
}

const isExecuting = ({ readyForQuery, _command, _protocol, request }: DriverConnection) =>
  readyForQuery === false || Boolean(_command || _protocol?._queue?.length || (request && typeof request === 'object'))

/** Returns undefined for a resource that is no database connection. */
export function createDriverProbe(connection: unknown): IdleProbe | undefined {
  const socket = getDriverSocket(connection)
  return socket && (() => (isExecuting(connection as DriverConnection) ? undefined : socket.bytesRead))
}
