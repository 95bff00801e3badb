import type { Check } from './validate'

/** Without case, separators, a unit or a plural. */
const normalizeName = (name: string) =>
  name
    .toLowerCase()
    .replace(/[-_]/g, '')
    .replace(/(ms|millis|s)$/, '')

/** Below this, one wrong letter often makes another word: `allow` and `alloc`. */
const MIN_CHARS_FOR_TYPO = 6

function isOneTypoApart(a: string, b: string): boolean {
  let at = 0
  while (at < a.length && a[at] === b[at]) at++
  const restMatches = (skipA: number, skipB: number) => a.slice(at + skipA) === b.slice(at + skipB)
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at] && restMatches(2, 2)
  return isSwap || restMatches(1, 0) || restMatches(0, 1) || (b.length >= MIN_CHARS_FOR_TYPO && restMatches(1, 1))
}

/** Whether `given` is `known`, or was most likely meant to be. */
export const isSimilarName = (given: string, known: string): boolean =>
  isOneTypoApart(normalizeName(given), normalizeName(known)) || isOneTypoApart(given, known)

function isValid(check: Check<unknown>, value: unknown): boolean {
  try {
    check(value, '')
    return true
  } catch {
    return false
  }
}

/**
 * Whether an option was meant for the one that we know. A plain word may well be the app's own, such as `project` beside
 * `protect`, so it counts only with a value that ours would take.
 */
export const isIntendedOption = ([name, value]: [string, unknown], [known, check]: [string, Check<unknown>]): boolean =>
  name === known || (isSimilarName(name, known) && (!/^[a-z]+$/.test(name) || isValid(check, value)))
