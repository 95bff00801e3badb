import { GROUPS, type LoopRoute, type Problem, type UnrankedProblem } from './model'

const getCost = ({ group, totalMs, count }: Pick<Problem, 'group' | 'totalMs' | 'count'>) =>
  group === 'waste' ? count : totalMs

const getGroupIndex = ({ group }: UnrankedProblem) => GROUPS.findIndex(({ name }) => name === group)

export const compareByRank = (a: UnrankedProblem, b: UnrankedProblem) =>
  getGroupIndex(a) - getGroupIndex(b) ||
  getCost(b) - getCost(a) ||
  b.totalMs - a.totalMs ||
  `${a.fingerprint} ${a.kind}`.localeCompare(`${b.fingerprint} ${b.kind}`, 'en')

export const findWorstStall = (problems: Problem[], worstStallMs: number) =>
  problems.find(({ group, worstMs }) => group === 'stall' && worstMs === worstStallMs)

/** By `msPerRequest`, descending. Rows without one are last. */
export const sortByCost = (routes: LoopRoute[]) =>
  routes.toSorted((a, b) => (b.msPerRequest ?? -1) - (a.msPerRequest ?? -1))
