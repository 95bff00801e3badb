import type { CodeHotspot } from '../../model/summary'
import { formatDuration, formatSource, shortenPath } from '../format'
import type { ServedSnapshot } from '../readers'

type CodeLocation = Pick<CodeHotspot, 'origin' | 'library'>

/** The origin and library, with the origin's path shortened to fit one terminal row. */
export const formatLocation = <Source extends CodeLocation>(source: Source) =>
  formatSource({ ...source, origin: source.origin && { ...source.origin, file: shortenPath(source.origin.file) } })

const formatHotspot = (hotspot: CodeHotspot) =>
  formatLocation(hotspot) || (hotspot.native ? 'in a native call' : 'in Node and Fastify')

/** The loop time per request and the hottest code. Omits a part that the snapshot has no data for. */
export function formatRouteCost({ loopMs, count, hotspots, operation }: ServedSnapshot['routes'][number]): string {
  const parts = count ? [`${formatMeanDuration(loopMs / count)}/${operation ? 'call' : 'request'}`] : []
  if (hotspots?.[0]) parts.push(formatHotspot(hotspots[0]))
  return parts.join(', ')
}

/** Two significant digits below 10 ms, so that a cheap route does not round to 0 ms. */
const formatMeanDuration = (ms: number) => (ms < 10 ? `${Number(ms.toPrecision(2))} ms` : formatDuration(ms))
