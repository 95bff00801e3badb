// The plugin's records as the commands accept them from a log or a server.
import { ALERT_NAMES, type Alert, type AlertCulprit } from '../model/alert'
import {
  type AttributedRequest,
  type Cause,
  type Finding,
  FORMAT_VERSION,
  type Frame,
  type GcTotals,
  type Hotspot,
  KINDS,
  type Library,
  type Origin,
  type Phase,
  type PoolCounts,
  type Repeats,
  type RouteShare
} from '../model/finding'
import type { Pacing } from '../model/protect'
import type { JobKind, Percentiles, PoolSnapshot, RouteLoopTime, Snapshot, ThreadPoolSnapshot } from '../model/snapshot'
import type { CodeHotspot, RouteSummary, Summary } from '../model/summary'
import {
  allowMissing,
  allowRedacted,
  createArrayReader,
  createEnumReader,
  createNumberReader,
  createObjectReader,
  isObject,
  type Reader,
  readString,
  ShapeError
} from './shape'
import { parseTimestamp } from './timestamp'

/** Low enough that `time - durationMs` is still after the epoch. */
const MAX_SUMMARY_DURATION_MS = 1e12

/** Low enough that a time plus a duration is still a date with a four-digit year. */
const readAmount = createNumberReader(1e14)
const readTime: Reader<number> = (value) => {
  const time = parseTimestamp(value)
  if (time === undefined) throw new ShapeError('an epoch time after 2001, or an ISO 8601 time with a zone')
  return time
}
const readFlag = allowMissing(createEnumReader([true, false]))
/** Left out where it is false, as the plugin does. */
const readTrueFlag: Reader<true | undefined> = (value) => readFlag(value) || undefined
const readVersion = createEnumReader<typeof FORMAT_VERSION>([FORMAT_VERSION])
const readKind = createEnumReader(KINDS)
// These are only shown, so a value that a later release adds does no harm.
const readCause = allowMissing(readString as Reader<Cause>)
const readPhase = readString as Reader<Phase>
/** Fastify's `genReqId` may return a number, and pino's `redact` may remove it. */
const readRequestId: Reader<string> = (value) => (typeof value === 'number' ? String(value) : readString(value ?? ''))

/** Inlined: a large log has millions of frames, and `createObjectReader` is several times slower. */
const readFrame: Reader<Frame> = (value) => {
  if (!isObject(value)) throw new ShapeError('a frame')
  return { function: readString(value.function), file: readString(value.file), line: readAmount(value.line) }
}
const readStack = allowRedacted(createArrayReader(readFrame, 100))
const readOrigin = allowRedacted<Origin>((value) => ({
  ...readFrame(value),
  approximate: readTrueFlag((value as Origin).approximate)
}))
const workNameFields = {
  method: allowMissing(readString),
  route: allowMissing(readString),
  operation: allowMissing(readString)
}
const routeShareFields = { ...workNameFields, share: readAmount }
const readRouteShares = allowRedacted(createArrayReader(createObjectReader<RouteShare>(routeShareFields), 10))
const poolCountFields = {
  name: readString,
  limit: allowMissing(readAmount),
  used: readAmount,
  idle: readAmount,
  waiting: readAmount
}
const readPercentiles = createObjectReader<Percentiles>({ p50Ms: readAmount, p99Ms: readAmount, maxMs: readAmount })
const readLibrary = allowRedacted(
  createObjectReader<Library>({
    package: readString,
    function: allowMissing(readString),
    hotFunction: allowMissing(readString)
  })
)
const problemFields = {
  version: readVersion,
  kind: readKind,
  cause: readCause,
  operation: allowMissing(readString),
  origin: readOrigin,
  library: readLibrary,
  call: allowMissing(readString),
  routes: readRouteShares,
  time: readTime,
  returned: readFlag,
  delayedRequests: readAmount,
  fingerprint: readString,
  advice: readString
}
const requestNameFields = { method: readString, route: allowMissing(readString), uncertain: readTrueFlag }

/** A request that is redacted as a whole was still a request: to leave it out would blame background work. */
const createRequestReader = <Request>(read: Reader<Request>) =>
  allowMissing((value) => read(typeof value === 'string' ? { method: value, route: '', phase: '' } : value))

const readGcTotals = createObjectReader<GcTotals>({ count: readAmount, totalMs: readAmount })
const readHotspot = createObjectReader<Hotspot>({ ms: readAmount, stack: (value) => readStack(value) ?? [] })

export const readFinding = createObjectReader<Finding>({
  ...problemFields,
  durationMs: readAmount,
  request: createRequestReader(
    createObjectReader<AttributedRequest>({
      ...requestNameFields,
      id: readRequestId,
      phase: readPhase,
      traceId: allowMissing(readString),
      spanId: allowMissing(readString)
    })
  ),
  stack: readStack,
  hotspots: allowRedacted(createArrayReader(readHotspot, 20)),
  gc: allowMissing(readGcTotals),
  pool: allowRedacted(createObjectReader<PoolCounts>(poolCountFields)),
  deadlock: readFlag
})

export const readRepeats = createObjectReader<Repeats>({
  ...problemFields,
  request: createRequestReader(createObjectReader<NonNullable<Repeats['request']>>(requestNameFields)),
  lastTime: readTime,
  count: readAmount,
  totalMs: readAmount,
  maxMs: readAmount
})

export const readStart = createObjectReader({ time: readTime })

const readAlertCulprit = createObjectReader<AlertCulprit>({
  ...workNameFields,
  kind: allowMissing(readKind),
  cause: readCause,
  origin: readOrigin,
  library: readLibrary,
  fingerprint: allowMissing(readString),
  advice: allowMissing(readString),
  totalMs: readAmount
})

export const readAlert = createObjectReader<Alert>({
  version: readVersion,
  name: createEnumReader(ALERT_NAMES),
  state: createEnumReader(['firing', 'resolved']),
  time: readTime,
  since: readTime,
  value: readAmount,
  threshold: readAmount,
  culprits: createArrayReader(readAlertCulprit, 3),
  gc: allowMissing(
    createObjectReader({ count: readAmount, totalMs: readAmount, share: readAmount, advice: readString })
  )
})

export const readPacing = createObjectReader<Pacing>({
  version: readVersion,
  ...workNameFields,
  state: createEnumReader(['started', 'ended']),
  time: readTime,
  since: readTime,
  dryRun: readTrueFlag,
  share: allowMissing(readAmount),
  origin: readOrigin,
  library: readLibrary,
  held: readAmount,
  rejected: readAmount,
  abandoned: readAmount,
  waitedMs: readAmount,
  waiting: readAmount,
  longestWaitMs: readAmount
})

const readCodeHotspots = allowRedacted(
  createArrayReader(
    createObjectReader<CodeHotspot>({ ms: readAmount, origin: readOrigin, library: readLibrary, native: readTrueFlag }),
    20
  )
)

const readRouteSummary = createObjectReader<RouteSummary>({
  ...workNameFields,
  count: readAmount,
  loopMs: readAmount,
  hotspots: (value) => readCodeHotspots(value) ?? []
})
const readRouteSummaries = allowRedacted(createArrayReader(readRouteSummary, 100))

export const readSummary = createObjectReader<Summary>({
  version: readVersion,
  time: readTime,
  durationMs: createNumberReader(MAX_SUMMARY_DURATION_MS),
  utilization: readAmount,
  lag: readPercentiles,
  gc: readGcTotals,
  routes: (value) => readRouteSummaries(value) ?? []
})

/** A release before 0.3 serves no `gc`, and no `count` or `hotspots` for a route. */
export interface ServedSnapshot extends Omit<Snapshot, 'gc' | 'routes'> {
  gc?: GcTotals
  routes: ServedRoute[]
}
type ServedRoute = Omit<RouteLoopTime, 'count' | 'hotspots'> & Partial<RouteLoopTime>

export const readSnapshot = createObjectReader<ServedSnapshot>({
  version: readVersion,
  time: readAmount,
  pid: readAmount,
  windowMs: readAmount,
  lag: readPercentiles,
  utilization: readAmount,
  blockedShare: readAmount,
  gc: allowMissing(readGcTotals),
  routes: createArrayReader(
    createObjectReader<ServedRoute>({
      ...routeShareFields,
      loopMs: readAmount,
      count: allowMissing(readAmount),
      hotspots: readCodeHotspots
    }),
    50
  ),
  requestsInFlight: readAmount,
  connections: createObjectReader({ open: readAmount, upgraded: readAmount, streaming: readAmount }),
  memory: createObjectReader({ rssBytes: readAmount, heapUsedBytes: readAmount }),
  threadPool: createObjectReader<ThreadPoolSnapshot>({
    size: readAmount,
    wait: readPercentiles,
    jobs: createObjectReader<Record<JobKind, number>>({
      fs: readAmount,
      crypto: readAmount,
      zlib: readAmount,
      dns: readAmount,
      addon: readAmount
    })
  }),
  pools: createArrayReader(
    createObjectReader<PoolSnapshot>({
      ...poolCountFields,
      wait: readPercentiles,
      hold: readPercentiles,
      peakUsed: readAmount,
      advice: allowMissing(readString)
    }),
    50
  ),
  alerts: createArrayReader(readAlert, 50),
  // A server that runs version 0.1 has none.
  pacing: (value) => createArrayReader(readPacing, 50)(value ?? []),
  findings: createArrayReader(readFinding, 50)
})

/** Returns an error message if `record.version` is newer than `FORMAT_VERSION`. */
export function getVersionError(record: unknown): string | undefined {
  if (!isObject(record) || typeof record.version !== 'number' || record.version <= FORMAT_VERSION) return undefined
  return `format ${record.version} is newer than format ${FORMAT_VERSION}, which this command reads; upgrade fastify-loopwatch`
}
