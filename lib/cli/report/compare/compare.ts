import { round, sumBy } from '../../../model/math'
import type { ParsedLog } from '../input/read-logs'
import { type Change, type Comparison, type ProblemRate, roundMs, type Status } from '../model'
import { compareByRank } from '../ranking'
import { type Pair, pairProblems } from './pairing'
import { getRequestCounts } from './request-counts'
import { compareRoutes } from './route-changes'
import { getExpectedCount, getVerdict, hasVisibleDifference, MIN_EXPECTED_COUNT, type Observation } from './verdict'

type LoggedProblem = ParsedLog['problems'][number]

const HOUR_MS = 3_600_000

function measure(problems: LoggedProblem[], { covered }: ParsedLog, requests?: number) {
  const count = sumBy(problems, (problem) => problem.count)
  const totalMs = sumBy(problems, (problem) => problem.totalMs)
  const periodMs = Math.max(1, covered ? covered.to - covered.from : 0)
  const observation: Observation = { count, totalMs, exposure: requests ?? periodMs }
  const rate: ProblemRate = {
    count,
    totalMs: roundMs(totalMs),
    countPerHour: Number(((count * HOUR_MS) / periodMs).toPrecision(6)),
    msPerHour: roundMs((totalMs * HOUR_MS) / periodMs),
    requests
  }
  return { observation, rate: problems.length > 0 ? rate : undefined }
}

function classifyChange(pair: Pair<LoggedProblem>, beforeLog: ParsedLog, afterLog: ParsedLog): [Status, Change] {
  const problem = (pair.after.toSorted(compareByRank)[0] ?? pair.before.toSorted(compareByRank)[0]) as LoggedProblem
  const { group, fingerprint, kind, cause, call, request, operation, origin, library, advice } = problem
  const requestCounts = getRequestCounts(problem, [
    { loop: beforeLog.report.loop, problems: pair.before },
    { loop: afterLog.report.loop, problems: pair.after }
  ])
  const before = measure(pair.before, beforeLog, requestCounts?.[0])
  const after = measure(pair.after, afterLog, requestCounts?.[1])
  const subjects = new Set(pair.after.map(({ subject }) => subject))
  const change: Change = {
    rank: pair.after.length > 0 ? problem.row?.rank : undefined,
    // Totals that cover several operations of a route are listed under the route's name.
    subject: (subjects.size > 1 ? pair.before[0]?.subject : undefined) ?? problem.subject,
    group,
    fingerprint,
    kind,
    cause,
    call,
    request,
    operation,
    origin,
    library,
    advice,
    before: before.rate,
    after: after.rate
  }
  if (!change.before) return ['new', change]
  if (!change.after) {
    const expectedCount = getExpectedCount(before.observation, after.observation.exposure)
    return [
      'fixed',
      { ...change, due: round(expectedCount), uncertain: expectedCount < MIN_EXPECTED_COUNT || undefined }
    ]
  }
  const args = [before.observation, after.observation, group === 'waste'] as const
  const verdict = getVerdict(...args)
  return [verdict, { ...change, uncertain: (verdict === 'same' && hasVisibleDifference(...args)) || undefined }]
}

/** The host causes a pause, so its presence or absence says nothing about a build. */
const getComparableProblems = ({ problems }: ParsedLog) =>
  problems.filter(({ kind }) => kind !== 'pause').sort(compareByRank)

export function createComparison(before: ParsedLog, after: ParsedLog): Comparison {
  const getTotals = ({ covered, report }: ParsedLog) => ({ period: covered, stalledMs: report.stalledMs })
  const comparison: Comparison = {
    before: getTotals(before),
    after: getTotals(after),
    new: [],
    worse: [],
    better: [],
    fixed: [],
    same: [],
    routes: before.report.loop && after.report.loop && compareRoutes(before.report.loop, after.report.loop)
  }
  for (const pair of pairProblems(getComparableProblems(before), getComparableProblems(after))) {
    // Synchronous calls that a stall fully accounts for have no row, and are compared as that stall.
    if (!(pair.after.length > 0 ? pair.after : pair.before).some(({ row }) => row)) continue
    const [status, change] = classifyChange(pair, before, after)
    comparison[status].push(change)
  }
  return comparison
}
