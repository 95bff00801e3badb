import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { Readable, Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { createGunzip } from 'node:zlib'
import { CliError, getErrorReason } from '../../errors'

export const STDIN = '-'

/** Smaller chunks leave a wait between reads; larger ones accumulate between garbage collections. */
const CHUNK_BYTES = 512 * 1024
/** No text begins with this control character, so one byte identifies gzip. */
const GZIP_FIRST_BYTE = 0x1f

export const getInputName = (path: string) => (path === STDIN ? 'standard input' : path)

const createReadError = (path: string, reason: string) => new CliError(`Cannot read ${getInputName(path)}: ${reason}.`)

/** The bytes to read, or 0 where that is unknown. Fails on a wrong path before any long read begins. */
export async function getInputSize(path: string): Promise<number> {
  if (path === STDIN) return 0
  const stats = await stat(path).catch((error) => {
    throw createReadError(path, getErrorReason(error))
  })
  if (stats.isDirectory()) throw createReadError(path, 'it is a directory; name the log files in it')
  return stats.size
}

export interface InputListener {
  /** Bytes as they are stored, for progress. */
  onRead(bytes: number): void
  onChunk(chunk: Buffer): void
}

/** Resolves to `truncated` for a gzip file that ends early, after passing on all that it holds. */
export async function readInput(path: string, listener: InputListener): Promise<'complete' | 'truncated'> {
  const source: Readable = path === STDIN ? process.stdin : createReadStream(path, { highWaterMark: CHUNK_BYTES })
  const rest: AsyncIterableIterator<Buffer> = source[Symbol.asyncIterator]()
  const sink = new Writable({
    write(chunk: Buffer, _encoding, done) {
      listener.onChunk(chunk)
      done()
    }
  })
  async function* readChunks(first: IteratorResult<Buffer>) {
    for (let next = first; !next.done; next = await rest.next()) {
      listener.onRead(next.value.length)
      yield next.value
    }
  }

  try {
    const first = await rest.next()
    const decompressors =
      !first.done && first.value[0] === GZIP_FIRST_BYTE ? [createGunzip({ chunkSize: CHUNK_BYTES })] : []
    await pipeline([Readable.from(readChunks(first), { objectMode: false }), ...decompressors, sink])
    return 'complete'
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    if (code === 'Z_BUF_ERROR') return 'truncated'
    throw createReadError(
      path,
      code?.startsWith('Z_') ? `its gzip data is damaged (${getErrorReason(error)})` : getErrorReason(error)
    )
  } finally {
    source.destroy()
  }
}
