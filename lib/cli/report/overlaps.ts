// Synchronous calls that add up to a block, or that saturate the loop, are logged twice: as themselves, and as that
// stall. The stall keeps the time, and the row of the calls keeps only what is left.

import { isIoCall } from '../../model/api-calls'
import type { Frame } from '../../model/finding'
import { pluralize } from '../../model/format'
import { formatDuration } from '../format'
import { roundMs, type UnrankedProblem } from './model'

const isSyncCallStall = ({ kind, cause, call }: UnrankedProblem) =>
  (kind === 'block' || kind === 'saturation') && (cause === 'sync-io' || isIoCall(call))

const isSameFunction = (a: Frame, b: Frame) => a.function === b.function && a.file === b.file

/** The plugin counts a call site as one problem whichever route reaches it. A stall's origin may be a caller of it. */
function containsCalls({ origin, call, subject }: UnrankedProblem, calls: UnrankedProblem): boolean {
  if (origin === undefined) return calls.origin === undefined && call === calls.call
  if (calls.origin && isSameFunction(origin, calls.origin)) return true
  return subject === calls.subject && (calls.stack ?? []).some((frame) => isSameFunction(origin, frame))
}

/** Returns each problem's row, or nothing for one that other rows count in full. */
export function removeOverlaps(problems: UnrankedProblem[]): Map<UnrankedProblem, UnrankedProblem> {
  const rows = new Map(problems.map((problem) => [problem, { ...problem, notes: [...problem.notes] }]))
  const stalls = problems.filter(isSyncCallStall).map((stall) => ({ stall, unclaimedMs: stall.totalMs }))
  for (const calls of problems.filter(({ kind }) => kind === 'sync-io').sort((a, b) => b.totalMs - a.totalMs)) {
    const containers = stalls.filter(({ stall, unclaimedMs }) => unclaimedMs > 0 && containsCalls(stall, calls))
    if (containers[0] === undefined) continue
    const remainder = { count: calls.count, ms: calls.totalMs }
    for (const container of containers) {
      const { kind, cause, count } = container.stall
      const ms = Math.min(container.unclaimedMs, remainder.ms)
      container.unclaimedMs -= ms
      remainder.ms -= ms
      // One request's calls in one block are one finding. Other stalls are made of many requests.
      remainder.count -= kind === 'block' && cause !== 'burst' ? count : Math.round((calls.count * ms) / calls.totalMs)
    }
    if (remainder.count > 0 && remainder.ms > 0) {
      rows.set(calls, createRemainder(calls, remainder.count, remainder.ms))
      continue
    }
    rows.delete(calls)
    const { notes, advice } = rows.get(containers[0].stall) as UnrankedProblem
    if (remainder.count > 0)
      notes.push(`${calls.call} also ran ${pluralize(remainder.count, 'time')} here without blocking.`)
    if (advice !== calls.advice)
      notes.push(`It includes ${formatDuration(calls.totalMs)} in ${calls.call}. ${calls.advice}`)
  }
  return rows
}

function createRemainder(calls: UnrankedProblem, count: number, totalMs: number): UnrankedProblem {
  const rankedMs = calls.totalMs - totalMs
  const examples = calls.examples.filter(({ durationMs }) => 2 * durationMs < rankedMs / (calls.count - count))
  return {
    ...calls,
    count,
    totalMs: roundMs(totalMs),
    stalledMs: roundMs(totalMs),
    worstMs: undefined,
    delayedRequests: Math.round((calls.delayedRequests * count) / calls.count),
    timeline: calls.timeline.map((ms) => roundMs((ms * totalMs) / calls.totalMs)),
    examples,
    flame: examples.length === calls.examples.length ? calls.flame : undefined,
    notes: [...calls.notes, `Another ${formatDuration(rankedMs)} in this call counts with the stalls that it caused.`]
  }
}
