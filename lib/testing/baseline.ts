// Matches violations against the accepted findings of a project, and collects updates.

import { existsSync, realpathSync, statSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import { LoopwatchError } from '../model/errors'
import type { WorkName } from '../model/finding'
import { addEntries, type Entry, getEntryKey, readEntries } from './baseline-file'
import { createEntry, getSiteKey, getWorkFields, hasGrown, isSameWork, isUnsized, matchesBlock } from './baseline-match'
import type { GuardSettings } from './options'
import { MAX_PROBLEMS, type Violation } from './problems'

const DEFAULT_FILE = 'loopwatch-baseline.json'
const MAX_OPEN_BASELINES = 100

const getWorkKey = ({ route, operation }: Pick<Entry, 'route' | 'operation'>) => JSON.stringify([route, operation])

export class Baseline {
  readonly file: string
  readonly #directory: string
  #entries: Entry[] = []
  #bySite = new Map<string, Entry[]>()
  /** Detects a change of the file since the last read. */
  #fileSignature: string | undefined
  #knownWork = new Set<string>()
  /** The subset of `#knownWork` that this process has requested. */
  readonly #requestedWork = new Set<string>()
  readonly #usedKeys = new Set<string>()
  /** Pending changes for the next `save`. */
  readonly #added = new Map<string, Entry>()
  readonly #replaced = new Set<Entry>()
  #hasSaved = false

  constructor(file: string) {
    this.file = file
    this.#directory = dirname(file)
  }

  get hasUnsizedBlocks(): boolean {
    return this.#entries.some(isUnsized)
  }

  /** Reloads the file if it has changed. Returns whether it exists. */
  refresh(): boolean {
    const stats = existsSync(this.file) ? statSync(this.file) : undefined
    const fileSignature = stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`
    if (fileSignature === this.#fileSignature) return fileSignature !== undefined
    this.#entries = readEntries(this.file) ?? []
    this.#knownWork = new Set(this.#entries.map(getWorkKey))
    this.#bySite = Map.groupBy(this.#entries, getSiteKey)
    this.#fileSignature = fileSignature
    return fileSignature !== undefined
  }

  recordRequest(name: WorkName): void {
    const key = getWorkKey(getWorkFields(name))
    if (this.#knownWork.has(key)) this.#requestedWork.add(key)
  }

  /** @returns `grownFromMs` if a known block exceeds its entry by more than `MAX_GROWTH_FACTOR`. */
  matchViolation(violation: Violation): { isKnown: boolean; grownFromMs?: number } {
    const matches = this.#findMatches(violation)
    const withinLimit = matches.filter((entry) => !hasGrown(entry, violation))
    if (matches.length === 0 || withinLimit.length > 0) return { isKnown: withinLimit.length > 0 }
    return { isKnown: false, grownFromMs: matches.reduce((maxMs, { ms = 0 }) => Math.max(maxMs, ms), 0) }
  }

  /** Queues an entry for the next `save`. It replaces any matching version 1 entry. */
  addViolation(violation: Violation): void {
    const observed = createEntry(violation, this.#directory)
    const matches = this.#findMatches(violation)
    const outdated = matches.filter(
      (entry) => isUnsized(entry) || (entry.route !== observed.route && !violation.isUncertain)
    )
    for (const entry of outdated) this.#replaced.add(entry)
    if (matches.some((entry) => !outdated.includes(entry) && !hasGrown(entry, violation))) return
    const key = getEntryKey(observed)
    // Allow one entry over the limit, so that `save` throws.
    if (this.#added.size <= MAX_PROBLEMS && (this.#added.get(key)?.ms ?? 0) <= (observed.ms ?? 0))
      this.#added.set(key, observed)
  }

  /** Returns the number of added entries. The first call also creates the file or migrates its version. */
  save(): number {
    const added = [...this.#added.values()]
    if (added.length + this.#replaced.size > 0 || !this.#hasSaved || !existsSync(this.file))
      addEntries(this.file, added, [...this.#replaced])
    for (const key of this.#added.keys()) this.#usedKeys.add(key)
    this.#added.clear()
    this.#replaced.clear()
    this.#hasSaved = true
    this.refresh()
    return added.length
  }

  /** A process runs only part of a suite, so this is limited to requested routes and deleted files. */
  takeUnused(): Entry[] {
    const isFileMissing = ({ file }: Entry) => file !== undefined && !existsSync(resolve(this.#directory, file))
    const unused = this.#entries.filter(
      (entry) =>
        !this.#usedKeys.has(getEntryKey(entry)) && (this.#requestedWork.has(getWorkKey(entry)) || isFileMissing(entry))
    )
    for (const entry of unused) this.#usedKeys.add(getEntryKey(entry))
    return unused
  }

  #findMatches(violation: Violation): Entry[] {
    const observed = createEntry(violation, this.#directory)
    const matches = (this.#bySite.get(getSiteKey(observed)) ?? []).filter(
      (entry) =>
        isSameWork(entry, observed, violation) &&
        (observed.kind !== 'block' || matchesBlock(entry, observed, violation, this.#directory))
    )
    for (const entry of matches) this.#usedKeys.add(getEntryKey(entry))
    return matches
  }
}

/** Cached by path, so that entry usage accumulates over all tests of the process. */
export const baselines = new Map<string, Baseline>()

export function openBaseline({ baseline: configuredPath, updatesBaseline }: GuardSettings): Baseline | undefined {
  const path = resolve(configuredPath ?? DEFAULT_FILE)
  if (configuredPath === undefined && !updatesBaseline && !existsSync(path)) return undefined
  const createBaselineError = (reason: string) => new LoopwatchError('LOOPWATCH_ERR_BASELINE', path, reason)
  if (!existsSync(dirname(path))) throw createBaselineError('its directory does not exist')
  // Stack frames contain real paths.
  const file = join(realpathSync(dirname(path)), basename(path))
  const baseline = baselines.get(file) ?? new Baseline(file)
  if (!baseline.refresh() && !updatesBaseline)
    throw createBaselineError('it does not exist. Create it with LOOPWATCH_UPDATE_BASELINE=1')
  if (baselines.size < MAX_OPEN_BASELINES) baselines.set(file, baseline)
  return baseline
}
