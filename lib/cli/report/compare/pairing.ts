// Fingerprints may change between releases, and a release may add fields to a finding. So problems without a
// common fingerprint are paired by their attributes.
import type { Frame } from '../../../model/finding'
import { ANONYMOUS, isNodeFrame } from '../../../model/frames'
import type { UnrankedProblem } from '../model'
import { OVERFLOW_FINGERPRINT } from '../problem-aggregator'

export interface Pair<Problem> {
  before: Problem[]
  after: Problem[]
}

const getBaseName = ({ file }: Frame) => file.slice(Math.max(file.lastIndexOf('/'), file.lastIndexOf('\\')) + 1)

/** The attributes that are stable across deploys. One that the log lacks is `undefined`. */
function getMatchKeys(problem: UnrankedProblem, isSameDirectory: boolean) {
  const { kind, cause, call, request, operation, origin, stack, pool, deadlock, fingerprint } = problem
  // A synchronous call is one problem whichever route reaches it, and a saturated loop whichever line is hottest.
  const isCall = kind === 'sync-io'
  const location = kind === 'saturation' ? undefined : (origin ?? stack?.find((frame) => isCall && !isNodeFrame(frame)))
  return {
    fingerprint,
    family: [kind === 'hang' ? 'block' : kind, deadlock, fingerprint === OVERFLOW_FINGERPRINT, isCall && call].join(),
    cause,
    route: isCall || !request ? undefined : `${request.method} ${request.route}`,
    operation: isCall ? undefined : operation,
    file: location && (isSameDirectory ? location.file : getBaseName(location)),
    function: location?.function === ANONYMOUS ? undefined : location?.function,
    pool: pool?.name
  }
}

type MatchKeys = ReturnType<typeof getMatchKeys>

const KEY_NAMES = ['route', 'operation', 'file', 'function', 'pool'] as const

/** Above 0 if the two are one problem, and higher for a more specific match. */
function getMatchScore(a: MatchKeys, b: MatchKeys): number {
  if (a.fingerprint === b.fingerprint && a.fingerprint !== OVERFLOW_FINGERPRINT) return Infinity
  if (a.family !== b.family) return 0
  let equalCount = 0
  let unknownCount = 0
  for (const name of KEY_NAMES) {
    if (a[name] === undefined || b[name] === undefined) unknownCount += a[name] === b[name] ? 0 : 1
    else if (a[name] === b[name]) equalCount++
    else return 0
  }
  const isSameCause = a.cause === b.cause
  // One line may be classified with another cause. Without a line, only the cause distinguishes two problems.
  if (!isSameCause && (a.file === undefined || a.file !== b.file)) return 0
  if (equalCount === 0 && unknownCount > 0 && !a.family.includes('starvation')) return 0
  return 10 * (equalCount + 1) - unknownCount + (isSameCause ? 1 : 0)
}

/** Each problem is in one pair. Several may share a counterpart, as when a route's operations get their own names. */
export function pairProblems<Problem extends UnrankedProblem>(before: Problem[], after: Problem[]): Pair<Problem>[] {
  // If both deploys are in one directory, full paths distinguish `users/index.js` from `orders/index.js`.
  const files = new Set(before.map(({ origin }) => origin?.file))
  const isSameDirectory = after.some(({ origin }) => origin && files.has(origin.file))
  const createEntries = (problems: Problem[]) =>
    problems.map((problem) => ({
      problem,
      traits: getMatchKeys(problem, isSameDirectory),
      pair: undefined as Pair<Problem> | undefined
    }))
  const earlier = createEntries(before)
  const later = createEntries(after)
  const findBestMatch = (matchKeys: MatchKeys, entries: typeof earlier) => {
    const scores = entries.map((entry) => getMatchScore(matchKeys, entry.traits))
    const best = Math.max(0, ...scores)
    return best > 0 ? entries[scores.indexOf(best)] : undefined
  }

  for (const entry of later) {
    const match = findBestMatch(entry.traits, earlier)
    if (match) match.pair ??= { before: [match.problem], after: [] }
    entry.pair = match?.pair ?? { before: [], after: [] }
    entry.pair.after.push(entry.problem)
  }
  for (const entry of earlier.filter(({ pair }) => pair === undefined)) {
    entry.pair = findBestMatch(entry.traits, later)?.pair ?? { before: [], after: [] }
    entry.pair.before.push(entry.problem)
  }
  return [...new Set([...later, ...earlier].flatMap(({ pair }) => pair ?? []))]
}
