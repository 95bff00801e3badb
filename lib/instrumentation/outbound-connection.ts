import type { Socket } from 'node:net'
import type { Owner } from './context/owner'

type Handle = { hasRef?(): boolean; _parent?: Handle }

/** A client socket, and whether any request or job other than its `owner` has used it. */
export class OutboundConnection {
  #httpRequestCount = 0
  #hasOtherOwner = false
  #bytesWrittenByOwner = Infinity

  constructor(
    readonly socket: Socket,
    readonly owner: Owner,
    readonly openTime: number
  ) {}

  /** HTTP clients publish each use of a socket, so its reuse is known even while `owner` is open. */
  recordHttpRequest(owner: Owner): void {
    if (++this.#httpRequestCount > 1 && owner !== this.owner) this.#hasOtherOwner = true
  }

  /** For any protocol, bytes that are written after this call indicate reuse. */
  recordOwnerEnd(): void {
    this.#bytesWrittenByOwner = this.socket.bytesWritten
  }

  /** Whether it served only its owner, and is now closed or idle. */
  get isDiscarded(): boolean {
    const { socket } = this
    if (this.#hasOtherOwner || socket.bytesWritten > this.#bytesWrittenByOwner) return false
    // Excludes a connection that failed, which the client had to replace.
    if (socket.destroyed) return socket.bytesRead > 0 || (socket.writableFinished && !socket.errored)
    // HTTP clients unref an idle socket. Only its handle has `hasRef`, and under TLS only the parent handle.
    const handle = (socket as { _handle?: Handle })._handle
    return socket.bytesRead > 0 && (handle?._parent ?? handle)?.hasRef?.() === false
  }
}
