// Binds a Unix socket that only its owner can open, from the first moment at which its path exists.

import { once } from 'node:events'
import { lstatSync, type Stats, unlinkSync } from 'node:fs'
import { chmod, link, lstat, mkdtempDisposable } from 'node:fs/promises'
import { connect, type Server } from 'node:net'
import { dirname, join } from 'node:path'
import { MAX_SOCKET_PATH_BYTES } from '../../model/diagnostics'

/** What the temporary path adds to the directory: `/.XXXXXX/s`. */
const TEMPORARY_SUFFIX_BYTES = 10

/** Leaves a file that has replaced the expected one. */
function removeIfUnchanged(path: string, expected: Stats): void {
  const actual = lstatSync(path, { throwIfNoEntry: false })
  if (actual?.isSocket() && actual.ino === expected.ino && actual.dev === expected.dev) unlinkSync(path)
}

async function removeStaleSocket(path: string): Promise<void> {
  const stats = await lstat(path).catch(() => undefined)
  if (stats === undefined) return
  if (!stats.isSocket()) throw new Error('the path exists and is not a socket')
  const probe = connect(path)
  const error = await once(probe, 'connect').then(
    () => new Error('another server is listening on it'),
    (cause: NodeJS.ErrnoException) => (cause.code === 'ECONNREFUSED' ? undefined : cause)
  )
  probe.destroy()
  if (error !== undefined) throw error
  removeIfUnchanged(path, stats)
}

/** Returns the function that removes the socket file. */
export async function listenPrivately(server: Server, path: string): Promise<() => void> {
  if (process.platform === 'win32') throw new Error('Windows has no Unix sockets with file permissions')
  const byteCount = Math.max(Buffer.byteLength(path), Buffer.byteLength(dirname(path)) + TEMPORARY_SUFFIX_BYTES)
  if (byteCount > MAX_SOCKET_PATH_BYTES)
    throw new Error(`the path is too long: it needs ${byteCount} bytes, and the limit is ${MAX_SOCKET_PATH_BYTES}`)
  await removeStaleSocket(path)
  // The directory has mode 0700, so no other user can connect between bind and chmod.
  await using directory = await mkdtempDisposable(`${dirname(path)}/.`)
  const temporaryPath = join(directory.path, 's')
  // Without `exclusive`, a cluster's primary would own the socket.
  await once(server.listen({ path: temporaryPath, exclusive: true }), 'listening')
  await chmod(temporaryPath, 0o600)
  const stats = await lstat(temporaryPath)
  // Unlike rename, link fails if the path has appeared meanwhile.
  await link(temporaryPath, path)
  return () => removeIfUnchanged(path, stats)
}
