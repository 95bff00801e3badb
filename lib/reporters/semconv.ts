// All names that are exported to OpenTelemetry and Prometheus.

export const BLOCK_SPAN = 'loopwatch.block'
export const JOB_SPAN = 'loopwatch.job'
export const DELAY_EVENT = 'loopwatch.delayed'

/** Names without the `loopwatch` prefix are stable semantic conventions. */
export const ATTRIBUTES = {
  method: 'http.request.method',
  route: 'http.route',
  function: 'code.function.name',
  file: 'code.file.path',
  line: 'code.line.number',
  stack: 'code.stacktrace',
  kind: 'loopwatch.kind',
  cause: 'loopwatch.cause',
  phase: 'loopwatch.phase',
  call: 'loopwatch.call',
  operation: 'loopwatch.operation',
  uncertain: 'loopwatch.uncertain',
  approximate: 'loopwatch.approximate',
  libraryPackage: 'loopwatch.library.package',
  libraryFunction: 'loopwatch.library.function',
  libraryHotFunction: 'loopwatch.library.hot_function',
  loopMs: 'loopwatch.loop_time.ms',
  delayMs: 'loopwatch.delay.ms',
  upperBound: 'loopwatch.delay.upper_bound',
  behindMethod: 'loopwatch.behind.method',
  behindRoute: 'loopwatch.behind.route',
  behindOperation: 'loopwatch.behind.operation',
  behindTraceId: 'loopwatch.behind.trace_id',
  behindSpanId: 'loopwatch.behind.span_id',
  delayedRequests: 'loopwatch.delayed_requests',
  fingerprint: 'loopwatch.fingerprint',
  advice: 'loopwatch.advice',
  alert: 'loopwatch.alert',
  dryRun: 'loopwatch.dry_run',
  job: 'loopwatch.job',
  pool: 'loopwatch.pool'
} as const

export type Labels = Partial<Record<keyof typeof ATTRIBUTES, string | number | boolean>>

/** Maps the keys of `labels` to attribute names, and omits undefined values. */
export const toAttributes = (labels: Labels): Record<string, string | number | boolean> =>
  Object.fromEntries(
    Object.entries(labels)
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => [ATTRIBUTES[key as keyof Labels], value])
  )

// `aggregator` is the function with which a Prometheus client combines the workers of a cluster.
const defineCounter = (unit: string, description: string) =>
  ({ type: 'counter', unit, description, aggregator: 'sum' }) as const
const defineHistogram = (unit: string, description: string, bounds: number[]) =>
  ({ type: 'histogram', unit, description, aggregator: 'sum', bounds }) as const
const defineGauge = (unit: string, description: string) =>
  ({ type: 'gauge', unit, description, aggregator: 'sum' }) as const
/** A gauge that is not additive. A cluster reports the maximum of its workers. */
const defineMaxGauge = (unit: string, description: string) =>
  ({ ...defineGauge(unit, description), aggregator: 'max' }) as const

/**
 * A name ends in its unit. The Collector appends a missing one for Prometheus and the JavaScript exporter does not, so
 * only then does one set of rules fit both. `nodejs.eventloop.*` and `db.client.*` belong to other instrumentations.
 */
export const METRICS = {
  'loopwatch.lag.p50.seconds': defineMaxGauge('s', 'Median event-loop lag in the last minute'),
  'loopwatch.lag.p99.seconds': defineMaxGauge('s', '99th percentile of event-loop lag in the last minute'),
  'loopwatch.lag.max.seconds': defineMaxGauge('s', 'Longest event-loop lag in the last minute'),
  'loopwatch.utilization.ratio': defineMaxGauge('1', 'Share of the last minute in which the event loop was busy'),
  'loopwatch.route.loop_time.seconds': defineCounter('s', 'Event-loop time used by a route'),
  'loopwatch.route.requests': defineCounter('{request}', 'Requests and jobs of a route that ended'),
  'loopwatch.findings': defineCounter('{finding}', 'Findings, whether logged or suppressed'),
  'loopwatch.blocked.seconds': defineCounter('s', 'Time spent in blocks'),
  'loopwatch.block.duration.seconds': defineHistogram(
    's',
    'Duration of each block',
    [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30]
  ),
  'loopwatch.paused.seconds': defineCounter('s', 'Time that the process was suspended or starved of CPU'),
  'loopwatch.alert.firing': defineMaxGauge('{alert}', '1 while an alert fires, else 0'),
  'loopwatch.alert.fired': defineCounter('{alert}', 'Times that an alert began to fire'),
  'loopwatch.protect.pacing': defineGauge('{route}', '1 while a route, operation or job is paced, else 0'),
  'loopwatch.protect.waiting': defineGauge('{request}', 'Requests and jobs that are queued'),
  'loopwatch.protect.held': defineCounter('{request}', 'Requests and jobs that were queued'),
  'loopwatch.protect.rejected': defineCounter(
    '{request}',
    'Requests rejected with a 503 because the queue time would exceed the limit'
  ),
  'loopwatch.protect.abandoned': defineCounter(
    '{request}',
    'Requests whose client disconnected while they were queued'
  ),
  'loopwatch.protect.wait.seconds': defineCounter('s', 'Time that requests and jobs spent queued'),
  'loopwatch.threadpool.size': defineGauge('{thread}', 'Threads in the libuv pool'),
  'loopwatch.threadpool.jobs': defineGauge('{job}', 'Jobs queued or running in the libuv pool'),
  'loopwatch.threadpool.wait.p50.seconds': defineMaxGauge('s', 'Median wait for a libuv thread in the last minute'),
  'loopwatch.threadpool.wait.p99.seconds': defineMaxGauge(
    's',
    '99th percentile of the wait for a libuv thread in the last minute'
  ),
  'loopwatch.threadpool.wait.max.seconds': defineMaxGauge('s', 'Longest wait for a libuv thread in the last minute'),
  'loopwatch.pool.limit': defineGauge('{connection}', 'Maximum number of connections of a pool'),
  'loopwatch.pool.used': defineGauge('{connection}', 'Connections of a pool in use'),
  'loopwatch.pool.idle': defineGauge('{connection}', 'Idle connections of a pool'),
  'loopwatch.pool.waiting': defineGauge('{request}', 'Callers that wait for a pool'),
  'loopwatch.pool.wait.p50.seconds': defineMaxGauge('s', 'Median wait for a pool in the last minute'),
  'loopwatch.pool.wait.p99.seconds': defineMaxGauge('s', '99th percentile of the wait for a pool in the last minute'),
  'loopwatch.pool.wait.max.seconds': defineMaxGauge('s', 'Longest wait for a pool in the last minute'),
  'loopwatch.pool.hold.p50.seconds': defineMaxGauge('s', 'Median time that a connection was held in the last minute'),
  'loopwatch.pool.hold.p99.seconds': defineMaxGauge(
    's',
    '99th percentile of the time that a connection was held in the last minute'
  ),
  'loopwatch.pool.hold.max.seconds': defineMaxGauge('s', 'Longest time that a connection was held in the last minute'),
  'loopwatch.requests.in_flight': defineGauge('{request}', 'Requests that have not been answered yet'),
  'loopwatch.connections.open': defineGauge('{connection}', 'Open inbound connections'),
  'loopwatch.connections.upgraded': defineGauge('{connection}', 'Upgraded connections, such as WebSockets'),
  'loopwatch.connections.streaming': defineGauge(
    '{connection}',
    'Replies that are being streamed, such as server-sent events'
  ),
  'loopwatch.memory.rss.bytes': defineGauge('By', 'Resident memory of the process'),
  'loopwatch.memory.heap_used.bytes': defineGauge('By', 'JavaScript heap in use')
}

export type MetricName = keyof typeof METRICS
type MetricNameByType<Type> = {
  [Name in MetricName]: (typeof METRICS)[Name]['type'] extends Type ? Name : never
}[MetricName]
export type CounterName = MetricNameByType<'counter'>
export type GaugeName = MetricNameByType<'gauge'>

export const METRIC_NAMES = Object.keys(METRICS) as MetricName[]
