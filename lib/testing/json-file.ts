// Reads the guard's JSON files. Callers add the file name and the error code to the errors thrown here.

import { readFileSync, statSync } from 'node:fs'
import { escapeUnprintable } from '../model/printable'

/** Holds a baseline of the maximum entry count at 800 bytes per entry. */
const MAX_FILE_BYTES = 8_000_000

/** Returns `undefined` if `file` does not exist. */
export function readJsonFile(file: string): unknown {
  const stats = statSync(file, { throwIfNoEntry: false })
  if (stats === undefined) return undefined
  if (!stats.isFile()) throw new Error('it is not a file')
  if (stats.size > MAX_FILE_BYTES) throw new Error(`it is larger than ${MAX_FILE_BYTES / 1e6} MB`)
  const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file))
  try {
    return JSON.parse(text)
  } catch (error) {
    if (text.trim() === '') throw new Error('it is empty')
    if (/^<{7} /m.test(text)) throw new Error('it contains an unresolved merge conflict')
    throw new Error(`it is not valid JSON (${(error as Error).message})`)
  }
}

/** Returns the cause of a read or validation error as a clause. The message may quote the file, so it is escaped. */
export function describeFileError(error: unknown): string {
  const { code, message } = error as NodeJS.ErrnoException
  if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') return 'it is not encoded as UTF-8'
  return escapeUnprintable(message).replace(/\.$/, '')
}
