// Applies a budget to classified work. It uses CPU time, which does not depend on machine load.

import type { ClassifiedPart } from '../analysis/classify-stall'
import type { BlockContext } from '../analysis/describe-block'
import { type Block, isChain } from '../analysis/verdict'
import { getApiCall, isIoCall, isStreamWrite } from '../model/api-calls'
import { classifyCaller } from '../model/callers'
import { isAppFrame } from '../model/frames'
import { getShare, sumBy, sumMs } from '../model/math'
import { isLoopCallback, type Sample, type Segment, type WeightedStack } from '../model/stall-trace'
import { isLoadingFrame } from './runners'

export interface Overrun {
  block: Block
  /** It has only the stacks of the work that exceeded the budget. */
  context: BlockContext
}

export interface Budget {
  budgetMs: number
  countModuleLoading?: boolean
}

/** A wait inside an addon is measured in wall time, which scheduling delays can inflate by this much. */
const NATIVE_WAIT_MARGIN_MS = 100

const isLoading = ({ stack }: WeightedStack) => stack.some(isLoadingFrame)
const isInSyncCall = ({ stack, call }: WeightedStack) => call === 'Atomics.wait' || isIoCall(call ?? getApiCall(stack))
/** A write to stdout blocks while its reader is slow. */
const isOutputWrite = ({ stack }: Sample) => classifyCaller(stack) === 'logger' || isStreamWrite(stack)

/** An empty or truncated stack counts as loading only between two samples that show the loader. */
function selectLoadingSamples(samples: Sample[]): Sample[] {
  const isUnknown = ({ stack, isTruncated }: Sample) =>
    stack.length === 0 || (isTruncated === true && !stack.some(isAppFrame))
  const [first, last] = [samples.findIndex(isLoading), samples.findLastIndex(isLoading)]
  return samples.filter((sample, index) => isLoading(sample) || (isUnknown(sample) && first < index && index < last))
}

/** Work that yields, as from an I/O callback to an immediate, has a budget for each side. */
function getLongestRunShare(segments: Segment[]): number {
  let [runMs, longestMs, runSource] = [0, 0, segments[0]?.source]
  for (const { source, ms } of segments) {
    if (isLoopCallback(source) && source !== runSource) [runMs, runSource] = [0, source]
    runMs += ms
    longestMs = Math.max(longestMs, runMs)
  }
  return longestMs / (sumMs(segments) || 1)
}

function createOverrun(
  context: BlockContext,
  block: Omit<Block, 'isOwnersWork'>,
  isRelevant: (stack: WeightedStack) => boolean
): Overrun {
  const evidence = { ...context.evidence, samples: context.evidence.samples.filter(isRelevant) }
  return {
    block: { ...block, isOwnersWork: true },
    context: { ...context, evidence, calls: context.calls.filter(isRelevant) }
  }
}

function findNativeWait({ context, verdict }: ClassifiedPart, budgetMs: number, gcMs: number): Overrun | undefined {
  const { ioMs, waitMs, loadMs, samples, hasTimekeeper } = context.evidence
  // Waits that a wrapper recorded are separate findings.
  const waitedMs = verdict.waitedMs - ioMs - waitMs - loadMs - gcMs
  const hasAppFrame = ({ stack }: WeightedStack) => stack.some(isAppFrame)
  const appSamples = samples.filter(hasAppFrame)
  if (!hasTimekeeper || waitedMs <= budgetMs + NATIVE_WAIT_MARGIN_MS || appSamples.length === 0) return undefined
  if (getShare(appSamples, isOutputWrite) >= 0.5) return undefined
  const durationMs = context.evidence.durationMs - verdict.stoppedMs
  return createOverrun(context, { cause: 'sync-wait', durationMs }, hasAppFrame)
}

export function findOverrun(part: ClassifiedPart, { budgetMs, countModuleLoading }: Budget): Overrun | undefined {
  const { work, context, verdict } = part
  const { evidence } = context
  // A thread that is paused at a breakpoint uses CPU time to serve the inspector.
  if (verdict.breakpointMs > budgetMs) return undefined
  // A virtual machine may count a suspension as CPU time. Each measured suspension includes the work that preceded
  // it, so subtracting more than the longest could hide a whole block.
  const suspendedMs = Math.min(evidence.frozenMs, evidence.longestFreezeMs)
  const cpuMs = Math.min(evidence.cpuMs, evidence.durationMs - suspendedMs) - evidence.callCpuMs
  const toCpuMs = (ms: number) => (cpuMs * ms) / Math.max(ms, evidence.durationMs - evidence.ioMs - evidence.waitMs, 1)
  const gcMs = sumBy(evidence.collectionsMs, (ms) => ms)
  const samples = evidence.samples.filter((sample) => isLoading(sample) || !isInSyncCall(sample))
  // `import()` is not timed, so its CPU time is estimated from samples.
  const loadingShare = sumMs(selectLoadingSamples(samples)) / (sumMs(samples) || 1)
  const loadingMs = Math.max(evidence.loadCpuMs, cpuMs * loadingShare)
  const unownedMs = toCpuMs(sumMs(samples.filter(({ isOutsideCallbacks }) => isOutsideCallbacks)))
  const workMs = (cpuMs - loadingMs - Math.max(toCpuMs(gcMs), unownedMs)) * getLongestRunShare(work?.segments ?? [])

  if (workMs > budgetMs) {
    const isWork = (stack: WeightedStack) => !isLoading(stack) && !isInSyncCall(stack)
    return createOverrun(
      context,
      { cause: isChain(samples.filter(isWork)) ? 'microtasks' : 'cpu', durationMs: workMs },
      isWork
    )
  }
  const withLoadingMs = loadingMs + Math.max(0, workMs)
  if (countModuleLoading && withLoadingMs > budgetMs)
    return createOverrun({ ...context, calls: [] }, { cause: 'module-load', durationMs: withLoadingMs }, () => true)
  return findNativeWait(part, budgetMs, gcMs)
}
