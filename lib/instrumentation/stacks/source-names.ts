// A function can be named by a computed key, and a script by `vm` or a template engine. Either name may be made of
// request data, so only those that occur in a file on disk are reported.

import fs from 'node:fs'
import { isAbsolute } from 'node:path'
import type { Frame } from '../../model/finding'
import { ANONYMOUS, isOwnFrame } from '../../model/frames'
import { memoize } from '../../model/memoize'

// Taken at load, so that an app's stubs neither see nor answer our calls.
const { readFileSync, statSync } = fs

const MAX_KNOWN_NAMES = 10_000
/** V8 builds a name from those in the source with these: `get size`, `exports.load`, `[kRun]`, `rows.<computed>`. */
const NAME_SEPARATORS = /<computed>|^(?:get|set|bound) |^constructor$|[.[\]]/g
/** The program that Node was given on its command line or standard input. */
const NO_FILE = /^\[(eval|stdin)\d*\]$/
const IDENTIFIER = /^[#$_\p{ID_Start}][$\p{ID_Continue}]*$/u
const IDENTIFIER_CHAR = /[$\p{ID_Continue}]/u
/** Far above any bundle. */
const MAX_SOURCE_BYTES = 128 * 1024 * 1024

/** Absent unless it is a regular file. */
export function getFileSize(file: string): number | undefined {
  try {
    const stats = isAbsolute(file) ? statSync(file) : undefined
    return stats?.isFile() ? stats.size : undefined
  } catch {
    return undefined
  }
}

/** Absent unless it is a regular file that can be read. */
export function readSource(file: string): string | undefined {
  try {
    return (getFileSize(file) ?? Infinity) <= MAX_SOURCE_BYTES ? readFileSync(file, 'utf8') : undefined
  } catch {
    return undefined
  }
}

function hasWord(source: string, word: string): boolean {
  for (let at = source.indexOf(word); at >= 0; at = source.indexOf(word, at + word.length)) {
    if (!IDENTIFIER_CHAR.test(source.charAt(at - 1) + source.charAt(at + word.length))) return true
  }
  return false
}

/** Whole words only: the digits of an address or a PIN occur somewhere in any file. */
export const isNameInSource = (source: string, name: string): boolean =>
  name.split(NAME_SEPARATORS).every((part) => part === '' || (IDENTIFIER.test(part) && hasWord(source, part))) ||
  ["'", '"'].some((quote) => source.includes(quote + name + quote))

/** By file and name. */
const verifiedNames = new Map<string, boolean>()

const isTrusted = (frame: Frame) =>
  /^node:[a-z\d_/-]+$/.test(frame.file) || isOwnFrame(frame) || NO_FILE.test(frame.file)

/** Returns a function that drops a frame or its name unless a source file has it. It retains the files that it reads. */
export function createNameFilter(): (frame: Frame) => Frame | undefined {
  const getSource = memoize(readSource)
  return (frame) => {
    if (isTrusted(frame)) return frame
    const key = `${frame.file}\n${frame.function}`
    if (!verifiedNames.has(key)) {
      const source = getSource(frame.file)
      // Not cached, as the process may only be out of file descriptors.
      if (source === undefined)
        return getFileSize(frame.file) === undefined ? undefined : { ...frame, function: ANONYMOUS }
      if (verifiedNames.size >= MAX_KNOWN_NAMES) verifiedNames.clear()
      verifiedNames.set(key, frame.function === ANONYMOUS || isNameInSource(source, frame.function))
    }
    return verifiedNames.get(key) ? frame : { ...frame, function: ANONYMOUS }
  }
}
