// A connection's callbacks carry the context of whoever opened it, but a pool lends it to one request after another.

import type { Source } from '../../analysis/runs'
import { BACKGROUND, type Owner } from './owner'

type Handle = { bytesWritten?: number }

/** The classes of Node's handles that outlive one use. `node:http` gives its own sockets a new context for each. */
const CONNECTIONS = new Set(['TCP', 'TLSWrap', 'Pipe', 'UDP', 'Http2Session', 'MessagePort', 'Worker', 'Process'])

/** Those who are known to use a connection now: the holder of a pooled one, or the request behind a WebSocket. */
const users = new WeakMap<object, Owner>()
/** What had been sent on a connection by its last callback for its opener. -1 once more was sent after that. */
const bytesOfOpener = new WeakMap<object, number>()

export const isConnection = (source: Source | undefined): boolean => CONNECTIONS.has(source?.name as string)

export const getHandle = (socket: object): object | undefined => (socket as { _handle?: object })._handle ?? undefined

export function assignConnection(socket: object, user: Owner): void {
  const handle = getHandle(socket)
  if (handle !== undefined) users.set(handle, user)
}

export const userOf = (handle: object): Owner | undefined => users.get(handle)

/** Whom a callback of a connection with no known user works for, given the owner in its context. */
export function openerOrBackground(handle: Handle, opener: Owner): Owner {
  if (opener === BACKGROUND) return opener
  const [sent, known] = [handle.bytesWritten ?? 0, bytesOfOpener.get(handle)]
  if (known === -1) return opener.isOpen ? opener : BACKGROUND
  if (opener.isOpen || known === undefined) bytesOfOpener.set(handle, sent)
  else if (sent > known) bytesOfOpener.set(handle, -1)
  return opener.isOpen ? opener : BACKGROUND
}

/** A child's output, for one, answers nobody else's question. */
export const mayBeShared = (handle: Handle, source: Source): boolean =>
  source.name !== 'Process' && handle.bytesWritten !== 0
