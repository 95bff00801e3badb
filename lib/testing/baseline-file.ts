// Reads, validates and writes the baseline file.

import { mkdirSync, renameSync, rmdirSync, writeFileSync } from 'node:fs'
import { now } from '../instrumentation/clock'
import { LoopwatchError } from '../model/errors'
import { describeFileError, readJsonFile } from './json-file'
import { compareText, MAX_PROBLEMS } from './problems'

export const BASELINE_VERSION = 2
/** A version 1 entry is a version 2 entry with fewer fields. */
const READABLE_VERSIONS: unknown[] = [1, BASELINE_VERSION]

/** The `route` of a sync call in a Fastify hook, which many routes may share. */
export const ANY_HOOK = '(hook)'

/** An accepted finding. It has no line number or absolute path, so it still matches after code moves. */
export interface Entry {
  /** Absent for a job. */
  route?: string
  operation?: string
  kind: string
  call?: string
  /** Relative to the baseline's directory, with forward slashes. */
  file?: string
  function?: string
  /** A block's library. For a sync call, it replaces `file` if the stack has no app frame. */
  package?: string
  /** A block's duration. Version 1 stored neither this nor a block's library. */
  ms?: number
}

const TEXT_FIELDS = ['route', 'operation', 'kind', 'call', 'file', 'function', 'package']
const KINDS = ['sync-io', 'block', 'pool-leak', 'pool-starvation']
/** An update holds the lock for a few milliseconds. */
const LOCK_TIMEOUT_MS = 10_000
const LOCK_POLL_MS = 5

/** Identifies a problem independently of its duration. */
export const getEntryKey = (entry: Entry): string => JSON.stringify(entry, TEXT_FIELDS)
export const serializeEntry = (entry: Entry): string => JSON.stringify(entry, [...TEXT_FIELDS, 'ms'])

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

function checkEntry(entry: unknown, index: number): Entry {
  const createEntryError = (reason: string) => new Error(`entry ${index + 1} ${reason}`)
  if (!isRecord(entry)) throw createEntryError('is not an object')
  const { ms = 1, ...textFields } = entry
  if (!Number.isFinite(ms) || (ms as number) <= 0) throw createEntryError('has an "ms" that is not a number above 0')
  for (const [field, value] of Object.entries(textFields)) {
    if (!TEXT_FIELDS.includes(field)) throw createEntryError(`has the unknown field ${JSON.stringify(field)}`)
    if (typeof value !== 'string' || value === '')
      throw createEntryError(`has a "${field}" that is empty or not a string`)
  }
  if ((entry.route ?? entry.operation) === undefined) throw createEntryError('has no "route" or "operation"')
  if (!KINDS.includes(entry.kind as string)) throw createEntryError(`needs a "kind" that is one of ${KINDS.join(', ')}`)
  return entry as unknown as Entry
}

function checkEntries(content: unknown): Entry[] {
  if (!isRecord(content) || content.version === undefined) throw new Error('it has no "version"')
  if (!READABLE_VERSIONS.includes(content.version))
    throw new Error(
      `it has version ${JSON.stringify(content.version)}, and this release reads versions ${READABLE_VERSIONS.join(' and ')}`
    )
  if (!Array.isArray(content.entries)) throw new Error('it has no "entries" array')
  if (content.entries.length > MAX_PROBLEMS) throw new Error(`it has more than ${MAX_PROBLEMS} entries`)
  return content.entries.map(checkEntry)
}

function withBaselineErrors<Result>(file: string, operation: () => Result): Result {
  try {
    return operation()
  } catch (error) {
    if (error instanceof LoopwatchError) throw error
    throw new LoopwatchError('LOOPWATCH_ERR_BASELINE', file, describeFileError(error))
  }
}

/** Returns `undefined` if `file` does not exist. */
export const readEntries = (file: string): Entry[] | undefined =>
  withBaselineErrors(file, () => {
    const content = readJsonFile(file)
    return content === undefined ? undefined : checkEntries(content)
  })

/** Waits synchronously, because `strict` updates the baseline in an `exit` listener. */
function acquireLock(lockDirectory: string): void {
  const waitArray = new Int32Array(new SharedArrayBuffer(4))
  for (const deadline = now() + LOCK_TIMEOUT_MS; now() < deadline; Atomics.wait(waitArray, 0, 0, LOCK_POLL_MS)) {
    try {
      return mkdirSync(lockDirectory)
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error
    }
  }
  throw new Error(`another process holds its lock. If no test is running, remove the directory ${lockDirectory}`)
}

/** Of entries with the same key, keeps the one with the largest `ms`. */
function mergeEntries(entries: Entry[]): Entry[] {
  const bySize = entries.toSorted((a, b) => (a.ms ?? 0) - (b.ms ?? 0))
  return [...new Map(bySize.map((entry) => [getEntryKey(entry), entry])).values()]
}

/**
 * A lock serializes concurrent updates, and an atomic rename prevents partial reads.
 * @param replaced Entries to remove, because `added` supersedes them.
 */
export const addEntries = (file: string, added: Entry[], replaced: Entry[] = []): void =>
  withBaselineErrors(file, () => {
    const [lockDirectory, temporaryFile] = [`${file}.lock`, `${file}.tmp`]
    acquireLock(lockDirectory)
    try {
      const replacedLines = new Set(replaced.map(serializeEntry))
      const retainedEntries = (readEntries(file) ?? []).filter((entry) => !replacedLines.has(serializeEntry(entry)))
      // One sorted line for each entry keeps diffs and merges small.
      const lines = mergeEntries([...retainedEntries, ...added])
        .map(serializeEntry)
        .sort(compareText)
      if (lines.length > MAX_PROBLEMS) throw new Error(`it would have more than ${MAX_PROBLEMS} entries`)
      const entries = lines.map((line) => `\n    ${line}`).join(',')
      writeFileSync(temporaryFile, `{\n  "version": ${BASELINE_VERSION},\n  "entries": [${entries}\n  ]\n}\n`)
      renameSync(temporaryFile, file)
    } finally {
      rmdirSync(lockDirectory)
    }
  })
