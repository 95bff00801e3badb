import { debuglog } from 'node:util'
import type { ClassifiedPart, StallClassification } from '../../analysis/classify-stall'
import { formatMs, formatWork } from '../../model/format'
import { sumBy } from '../../model/math'
import type { StallTrace } from '../../model/stall-trace'

const debug = debuglog('loopwatch')
const debugTrace = debuglog('loopwatch-trace')

function formatPart({ work, context, verdict, block, pause, thresholdMs, uncertaintyReason }: ClassifiedPart): string {
  const { evidence, candidate, route } = context
  const subject = work
    ? candidate && route
      ? formatWork(route.name)
      : 'Background work'
    : 'A stall of short callbacks'
  const times = Object.entries({
    'on the CPU': evidence.cpuMs,
    'in the run queue': evidence.runQueueMs,
    'with the process frozen': evidence.frozenMs,
    'in sync I/O': evidence.ioMs,
    'collecting garbage': sumBy(evidence.collectionsMs, (ms) => ms),
    'with the heap being marked': evidence.markingMs
  }).flatMap(([name, ms]) => (ms > 0 ? [`${formatMs(ms)} ${name}`] : []))
  const results = [
    block && `a block of ${formatMs(block.durationMs)}, cause ${block.cause}`,
    verdict.block?.isOwnersWork === false && 'no request or job caused it',
    uncertaintyReason && `the request is uncertain, as ${uncertaintyReason}`,
    pause && `a pause of ${formatMs(pause.durationMs)}, cause ${pause.cause}`
  ].filter(Boolean)
  const measured = `${formatMs(evidence.durationMs)} (${times.join(', ')}; ${evidence.samples.length} stack samples)`
  return `${subject} took ${measured}. Against a threshold of ${formatMs(thresholdMs)}: ${results.join('; ') || 'nothing to report'}.`
}

/** `NODE_DEBUG=loopwatch` prints each verdict with its figures. `loopwatch-trace` prints each trace, for a replay. */
export function logClassification(trace: StallTrace, { parts }: StallClassification): void {
  if (debugTrace.enabled) debugTrace('%j', trace)
  if (debug.enabled) for (const part of parts) debug('%s', formatPart(part))
}
