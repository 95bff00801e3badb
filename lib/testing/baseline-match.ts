// Decides whether an entry of the baseline and a finding are the same problem.

import { isAbsolute, relative, sep } from 'node:path'
import { getCallingPackage, getStableOperation } from '../analysis/allow'
import type { Frame, WorkName } from '../model/finding'
import { formatWork } from '../model/format'
import { getPackageName, isAppFrame } from '../model/frames'
import { getShare } from '../model/math'
import { ANY_HOOK, type Entry, getEntryKey } from './baseline-file'
import type { Violation } from './problems'

type SourceLocation = Pick<Entry, 'file' | 'function'>

/** Tolerates a CI runner that is two or three times slower than the machine that wrote the entry. */
export const MAX_GROWTH_FACTOR = 4
/** Sampling varies between runs, so an entry matches while its location has this share of the sampled time. */
const MIN_SAMPLE_SHARE = 0.2

export const getWorkFields = ({ method, route, operation }: WorkName): Pick<Entry, 'route' | 'operation'> => ({
  route: method && formatWork({ method, route }),
  operation
})

const getSourceLocation = ({ file, function: name }: Frame, directory: string): SourceLocation => ({
  file: (isAbsolute(file) ? relative(directory, file) : file).replaceAll(sep, '/'),
  function: name
})

const isSameLocation = (a: SourceLocation, b: SourceLocation) => a.file === b.file && a.function === b.function

/** @param directory The directory of the baseline file. */
export function createEntry({ finding }: Violation, directory: string): Entry {
  const { kind, call, origin, library, request, durationMs } = finding
  const work = getWorkFields({ ...request, operation: getStableOperation(finding) })
  const entry = { ...work, kind, ...(origin && getSourceLocation(origin, directory)) }
  if (kind === 'block') return { ...entry, package: library?.package, ms: Math.ceil(durationMs) }
  if (kind !== 'sync-io') return entry
  const route = request?.phase === 'hook' ? ANY_HOOK : entry.route
  return { ...entry, route, call, package: origin ? undefined : getCallingPackage(finding) }
}

/** The fields that must match exactly. A block's location is excluded, because it comes from samples. */
export const getSiteKey = (entry: Entry): string =>
  entry.kind === 'block' ? entry.kind : getEntryKey({ ...entry, route: undefined, operation: undefined })

export function isSameWork(entry: Entry, observed: Entry, { finding: { request }, isUncertain }: Violation): boolean {
  // The route of uncertain work varies between runs, so only the location is compared.
  if (isUncertain && observed.file !== undefined) return true
  // Version 1 stored a hook's call under each route.
  const isSameRoute = entry.route === observed.route || entry.route === (request && formatWork(request))
  return isSameRoute && entry.operation === observed.operation
}

export const isUnsized = ({ kind, ms }: Entry): boolean => kind === 'block' && ms === undefined

export const hasGrown = ({ ms = Infinity }: Entry, { finding }: Violation): boolean =>
  finding.kind === 'block' && finding.durationMs > ms * MAX_GROWTH_FACTOR

/** A block without a stack has no location or library, and matches only an entry that has neither. */
export function matchesBlock(entry: Entry, observed: Entry, { samples = [] }: Violation, directory: string): boolean {
  const hasMinShare = (matches: (stack: Frame[]) => boolean) =>
    getShare(samples, ({ stack }) => matches(stack)) >= MIN_SAMPLE_SHARE
  const includesPackage = (stack: Frame[], name: string | undefined) =>
    stack.some((frame) => getPackageName(frame) === name)
  // Use the innermost match, so that a new callee's time is not attributed to its known caller.
  const isAtEntryLocation = (stack: Frame[]) => {
    const locations = stack.filter(isAppFrame).map((frame) => getSourceLocation(frame, directory))
    const innermost = locations.find(
      (location) => isSameLocation(location, entry) || isSameLocation(location, observed)
    )
    return innermost !== undefined && isSameLocation(innermost, entry)
  }
  const isOnlyInLibrary = (stack: Frame[]) => includesPackage(stack, entry.package) && !stack.some(isAppFrame)
  const matchesLocation =
    isSameLocation(entry, observed) ||
    (entry.file === undefined
      ? entry.package !== undefined && hasMinShare(isOnlyInLibrary)
      : hasMinShare(isAtEntryLocation))
  const matchesLibrary =
    entry.package === observed.package ||
    isUnsized(entry) ||
    hasMinShare((stack) =>
      entry.package === undefined ? !includesPackage(stack, observed.package) : includesPackage(stack, entry.package)
    )
  return matchesLocation && matchesLibrary
}
