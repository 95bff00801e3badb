import { formatCount, formatMs, formatWork, pluralize } from '../../model/format'
import type { Pacing } from '../../model/protect'
import { formatLocation } from './finding'

export function formatPacingMessage(pacing: Pacing): string {
  const { state, dryRun, share, time, since, held, rejected, abandoned, longestWaitMs } = pacing
  const [work, unit] = [formatWork(pacing), pacing.method === undefined ? 'job' : 'request']
  if (state === 'started') {
    const usage =
      share === undefined ? 'its queue is backlogged' : `it took ${Math.round(share * 100)}% of the event loop`
    const reason = usage + formatLocation(pacing)
    return dryRun
      ? `Would pace ${work} (dry run): ${reason}.`
      : `Pacing ${work}: ${reason}. Its ${unit}s are queued behind other work.`
  }
  const counts = [
    `${pluralize(held, unit)} ${dryRun ? 'would have ' : ''}waited (${formatMs(longestWaitMs)} at most)`,
    unit === 'request' && `${formatCount(rejected)} ${dryRun ? 'would have been ' : ''}rejected`,
    abandoned > 0 && `${formatCount(abandoned)} left by their clients`
  ]
  const stopped = dryRun ? `Would stop pacing ${work} (dry run)` : `Stopped pacing ${work}`
  return `${stopped} after ${formatMs(time - since)}: ${counts.filter(Boolean).join(', ')}.`
}
