const { randomBytes } = require('node:crypto')
const { join } = require('node:path')
const t = require('tap')
const { startTracing } = require('../../fixtures/otel/sdk')
const { findMarkedLine } = require('../../fixtures/spin')
const { FIXTURES, startApp, waitUntil } = require('../support/app')
const { requireInternal } = require('../support/package')
const { warmUp } = require('./warm-up')

const { spanReporter } = requireInternal('reporters/spans')

const FILE = join(FIXTURES, 'otel/tracing-app.js')
const SECRET = 'hunter2'
const REMOTE_SPAN_ID = '1'.repeat(16)
/** The duration of the fixture's blocking call. */
const BLOCK_MS = 200
const TOLERANCE_MS = 15
const PHASES = {
  onRequest: 'hook',
  preHandler: 'hook',
  handler: 'handler',
  awaited: 'handler',
  onSend: 'hook',
  onResponse: 'hook',
  'after-reply': 'after-reply'
}

const readSpans = async (app) => JSON.parse((await app.get('/spans')).body)
const hasRoute = (route) => (finding) => finding.request?.route === route

/** Sends a request in a new trace, and returns the trace id. */
async function sendTraced(app, name, traceFlags = '01') {
  const traceId = randomBytes(16).toString('hex')
  const headers = { traceparent: `00-${traceId}-${REMOTE_SPAN_ID}-${traceFlags}`, authorization: SECRET }
  await app.send({ url: `/${name}/${SECRET}?token=${SECRET}`, headers })
  return traceId
}

/** The span reporter runs before `onFinding`, so the span of a received finding has been exported. */
const findBlockSpan = (spans, { time, fingerprint }) =>
  spans.find(({ start, attributes }) => start === time && attributes['loopwatch.fingerprint'] === fingerprint)

const waitForLogLine = (app, kind, route) =>
  waitUntil(() => app.logs().find(({ loopwatch }) => loopwatch?.kind === kind && hasRoute(route)(loopwatch)))

t.jobs = 6

t.test("a block's span has the times and fields of its finding", async (t) => {
  const getSpans = startTracing()
  const origin = { function: 'render', file: '/app/a.js', line: 7, approximate: true }
  const block = {
    kind: 'block',
    time: 1_800_000_000_000,
    durationMs: 125,
    request: { method: 'GET', route: '/a', phase: 'handler', uncertain: true },
    operation: 'Feed',
    origin,
    stack: [origin],
    library: { package: 'lodash', function: 'cloneDeep' },
    cause: 'cpu',
    delayedRequests: 3,
    fingerprint: 'abc',
    advice: 'Cache it.'
  }
  for (const kind of ['block', 'pause', 'sync-io']) spanReporter.finding({ ...block, kind }, {})
  const spans = getSpans()
  t.equal(spans.length, 1, 'other kinds have no span')
  t.has(spans[0], { name: 'loopwatch.block', start: block.time, end: block.time + 125 })
  t.strictSame(spans[0].attributes, {
    'http.request.method': 'GET',
    'http.route': '/a',
    'loopwatch.phase': 'handler',
    'loopwatch.uncertain': true,
    'loopwatch.operation': 'Feed',
    'code.function.name': 'render',
    'code.file.path': '/app/a.js',
    'code.line.number': 7,
    'loopwatch.approximate': true,
    'loopwatch.library.package': 'lodash',
    'loopwatch.library.function': 'cloneDeep',
    'code.stacktrace': '    at render (/app/a.js:7)',
    'loopwatch.cause': 'cpu',
    'loopwatch.delayed_requests': 3,
    'loopwatch.fingerprint': 'abc',
    'loopwatch.advice': 'Cache it.'
  })
})

// The order of registration affects only @fastify/otel, whose hook then precedes or follows the plugin's.
for (const [TRACERS, ORDER] of [
  ['http', 'after'],
  ['fastify', 'before'],
  ['fastify', 'after'],
  ['http,fastify', 'before']
]) {
  t.test(`${TRACERS}, registered ${ORDER} the plugin`, async (t) => {
    const app = await startApp(t, FILE, { env: { TRACERS, ORDER } })
    const serverScope = TRACERS.includes('http') ? '@opentelemetry/instrumentation-http' : '@fastify/otel'
    const backgroundBlock = await warmUp(app)
    let stopTraffic = app.startTraffic(2)

    const results = []
    for (const [name, phase] of Object.entries(PHASES)) {
      const route = `/${name}/:id`
      // Work that begins after the reply is uncertain once another request has run.
      if (name === 'after-reply') await stopTraffic()
      const startTime = performance.now()
      const traceId = await sendTraced(app, name)
      const elapsedMs = performance.now() - startTime
      const block = await app.next('block', hasRoute(route))
      results.push({ route, phase, traceId, block, elapsedMs, actual: JSON.parse((await app.get('/last-block')).body) })
    }

    stopTraffic = app.startTraffic(2)
    for (const [name, kind] of [
      ['hang-in-hook', 'hang'],
      ['hang-in-handler', 'hang'],
      ['sync-io', 'sync-io']
    ]) {
      const response = sendTraced(app, name)
      const line = await waitForLogLine(app, kind, `/${name}/:id`)
      if (kind === 'hang') app.child.stdin.write('.')
      const { request } = await app.next(kind, hasRoute(`/${name}/:id`))
      t.has(line, { trace_id: await response, span_id: request.spanId }, name)
    }
    await stopTraffic()
    const spans = await readSpans(app)

    for (const { route, phase, traceId, block, elapsedMs, actual } of results) {
      const span = findBlockSpan(spans, block)
      const parent = spans.find(({ spanId }) => spanId === span.parentId)
      t.has(span, { traceId, attributes: { 'http.route': route, 'loopwatch.phase': phase } }, route)
      t.has(parent, { traceId, scope: serverScope, parentId: REMOTE_SPAN_ID }, 'its parent is the server span')
      t.has(block.request, { traceId, spanId: parent.spanId })
      // The server span ends before `onResponse` hooks and later work run.
      if (!['/onResponse/:id', '/after-reply/:id'].includes(route)) {
        const loopMs = parent.attributes['loopwatch.loop_time.ms']
        t.ok(loopMs >= BLOCK_MS - 1 && loopMs <= elapsedMs, `its loop time is ${loopMs} ms`)
      }
      // Time in which the process was not scheduled is subtracted from a block.
      const pausedMs = Math.min(50, Math.max(0, actual.end - actual.start - block.durationMs))
      t.ok(span.start <= actual.start + TOLERANCE_MS && span.end + pausedMs >= actual.end - TOLERANCE_MS, 'its times')
      // A log bridge reads the trace from the active context.
      t.has(await waitForLogLine(app, 'block', route), {
        trace_id: traceId,
        span_id: parent.spanId,
        activeTraceId: traceId
      })
    }

    const backgroundSpan = findBlockSpan(spans, backgroundBlock)
    t.equal(backgroundSpan.parentId, undefined, 'a background block is a root span')
    t.equal(spans.filter(({ traceId }) => traceId === backgroundSpan.traceId).length, 1)
    t.notOk('http.route' in backgroundSpan.attributes)
    t.has(backgroundSpan.attributes, {
      'code.function.name': 'blockLoop',
      'code.file.path': FILE,
      'code.line.number': findMarkedLine(FILE, 'block')
    })

    const pluginSpans = spans.filter(({ scope }) => scope === 'fastify-loopwatch')
    t.notMatch(JSON.stringify([pluginSpans, app.findings, app.logs()]), SECRET)
    t.strictSame(
      spans.filter(({ name }) => / - (loopwatch|onSpanStarted)$/.test(name)),
      [],
      "the plugin's hooks have no spans"
    )
  })
}

t.test('with HTTP instrumentation', async (t) => {
  const app = await startApp(t, FILE, { env: { TRACERS: 'http' } })
  await warmUp(app)

  await t.test('a block of an unsampled request has a trace id, and no span', async (t) => {
    const traceId = await sendTraced(app, 'handler', '00')
    const block = await app.next('block', hasRoute('/handler/:id'))
    t.has(block.request, { traceId })
    t.equal(findBlockSpan(await readSpans(app), block), undefined)
  })

  await t.test("the span of a delayed request has an event, and a link to the culprit's span", async (t) => {
    const stopTraffic = app.startTraffic(4)
    await app.get('/innocent/0')
    const traceId = await sendTraced(app, 'awaited')
    const { request } = await app.next('block', hasRoute('/awaited/:id'))
    await stopTraffic()
    const linkedSpans = (await readSpans(app)).filter(({ links }) => links.some((link) => link.traceId === traceId))
    const [{ links, events }] = linkedSpans
    t.has(links.at(-1), { traceId, spanId: request.spanId })
    const { attributes } = events.findLast(({ name }) => name === 'loopwatch.delayed')
    t.has(attributes, { 'loopwatch.behind.route': '/awaited/:id', 'loopwatch.delay.upper_bound': true })
    t.ok(attributes['loopwatch.delay.ms'] >= BLOCK_MS - 1)
    t.notOk(
      linkedSpans.some((span) => span.traceId === traceId),
      'the culprit does not link to itself'
    )
  })
})

t.test('without instrumentation', async (t) => {
  const app = await startApp(t, FILE)
  await warmUp(app)

  await t.test("a handler that is called from another request's span does not join its trace", async (t) => {
    const response = app.get('/queued')
    await waitUntil(async () => (await app.get('/dequeue')).body === 'true')
    await response
    const block = await app.next('block', hasRoute('/queued'))
    t.equal(block.request.traceId, undefined)
    t.equal(findBlockSpan(await readSpans(app), block).parentId, undefined)
  })

  await t.test('a request does not join the trace of a span that ended at startup', async (t) => {
    await app.get('/bind-startup-span')
    await app.get('/handler/1')
    t.equal((await app.next('block', hasRoute('/handler/:id'))).request.traceId, undefined)
  })
})
