// A route's stalls scale with its traffic. Where summaries give the traffic, they are compared per request.
import { sumBy } from '../../../model/math'
import { isRemainder } from '../loop/route-aggregator'
import type { LoopUsage, UnrankedProblem } from '../model'
import { SEVERAL_ROUTES } from '../problem-aggregator'

/** Findings may lie outside the summaries' period by this share of it, which biases a rate by no more than that. */
const COVERAGE_TOLERANCE = 0.05

export interface LogSide {
  loop: LoopUsage | undefined
  problems: UnrankedProblem[]
}

/** The requests of a process that is still running, or was killed, are missing after its last summary. */
function coversProblems({ period }: LoopUsage, problems: UnrankedProblem[]): boolean {
  const toleranceMs = COVERAGE_TOLERANCE * (period.to - period.from)
  return problems.every(
    ({ firstTime, lastTime }) => firstTime >= period.from - toleranceMs && lastTime <= period.to + toleranceMs
  )
}

/** Returns undefined if a remainder row may include some of the route's requests. */
function getRouteCount({ routes }: LoopUsage, { request, operation }: UnrankedProblem): number | undefined {
  const rows = routes.filter((row) =>
    request
      ? row.method === request.method && row.route === request.route
      : row.method === undefined && row.operation === operation
  )
  const isIncomplete = rows.length === 0 ? routes.some(isRemainder) : rows.some(({ partial }) => partial)
  return isIncomplete ? undefined : sumBy(rows, ({ count }) => count)
}

/** For each log, the requests of the problem's route, or else of all routes. Undefined if it must be compared by time. */
export function getRequestCounts(problem: UnrankedProblem, sides: LogSide[]): number[] | undefined {
  if (problem.request === undefined && problem.operation === undefined) return undefined
  const loops = sides.flatMap(({ loop, problems }) => (loop && coversProblems(loop, problems) ? loop : []))
  if (loops.length < sides.length) return undefined
  const isUsable = (counts: (number | undefined)[]): counts is number[] =>
    counts.every((count, index) => count !== undefined && (count > 0 || sides[index]?.problems.length === 0))
  // A synchronous call is one problem for all the routes that reach it.
  const routeCounts = loops.map((loop) =>
    problem.subject === SEVERAL_ROUTES ? undefined : getRouteCount(loop, problem)
  )
  return [routeCounts, loops.map(({ requests }) => requests)].find(isUsable)
}
