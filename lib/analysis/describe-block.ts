// Turns a verdict into the fields of a finding.

import type { Origin } from '../model/finding'
import { rankBy, round, sumMs } from '../model/math'
import { Stage } from '../model/stage'
import type { StallTrace, TraceRoute, WeightedStack } from '../model/stall-trace'
import { type AttributionCandidate, describeCandidate } from './attribution'
import type { FindingDraft } from './create-finding'
import type { Evidence } from './evidence'
import { summarizeStacks } from './profile'
import type { Block } from './verdict'

/** What a finding needs beside the verdict. */
export interface BlockContext {
  time: number
  evidence: Evidence
  /** Absent for background work and for a burst. */
  candidate?: AttributionCandidate
  /** The route that had all or most of the time. */
  route?: TraceRoute
  delayedRequests: number
  /** The calls whose wrappers took their stack. */
  calls: WeightedStack[]
  heap: StallTrace['heap']
}

/** A few samples from the edge of some work say nothing of the rest of it. */
const MIN_SAMPLED_SHARE = 0.25

/** A wrapper's stack is exact, so it is preferred where its calls took most of the time or the sampler saw little. */
export function selectStacks({ evidence, calls }: BlockContext, durationMs: number): WeightedStack[] {
  const { samples } = evidence
  const sampledMs = sumMs(samples.filter(({ stack }) => stack.length > 0))
  const stacks = sumMs(calls) > Math.min(evidence.durationMs / 2, 2 * sampledMs) ? calls : samples
  const minMs = Math.min(durationMs, Math.max(evidence.cpuMs, durationMs / 2)) * MIN_SAMPLED_SHARE
  return sumMs(stacks) >= minMs ? stacks : []
}

/** Stands in when no stack shows where the time went. */
export function getDeclaredOrigin(route: TraceRoute | undefined, stage: Stage): Origin | undefined {
  const name = route?.declaration?.functionNames[stage]
  return name === undefined
    ? undefined
    : ({ ...route?.declaration?.frame, function: name, approximate: true } as Origin)
}

export function describeBlock(block: Block, context: BlockContext): FindingDraft {
  const { cause, durationMs, isOwnersWork } = block
  const { time, evidence, candidate, route, delayedRequests, calls, heap } = context
  const cpuMs = round(Math.min(evidence.cpuMs, durationMs))
  const draft: FindingDraft = { kind: 'block', cause, time, durationMs, delayedRequests, cpuMs }
  if (cause === 'gc') return { ...draft, heap }
  const stacks = selectStacks(context, durationMs)
  const summary = summarizeStacks(stacks, cause === 'burst')
  const attribution = isOwnersWork && candidate ? describeCandidate(candidate, stacks) : {}
  const longestCall = cause.startsWith('sync-') ? rankBy(calls, ({ call }) => call)[0]?.call : undefined
  const call = block.call ?? summary.call ?? longestCall
  const { phase = '', uncertain } = attribution.request ?? {}
  const isRoutesCode = cause === 'burst' || (!uncertain && ['handler', 'hook'].includes(phase))
  const isUnlocated = (summary.origin ?? summary.library ?? block.call) === undefined
  const origin = isRoutesCode && isUnlocated ? getDeclaredOrigin(route, candidate?.stage ?? Stage.Handler) : undefined
  return { ...draft, ...attribution, ...summary, ...(origin && { origin }), ...(call !== undefined && { call }) }
}
