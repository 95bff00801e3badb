const { readFileSync } = require('node:fs')
const { setTimeout: sleep } = require('node:timers/promises')
const api = require('@opentelemetry/api')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const genericPool = require('generic-pool')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { FIRST_NAMES, MAX_KEPT, Operations, USES_TO_KEEP } = requireInternal('runtime/operations')
const { runExample } = require('../../fixtures/doc-example')
const { startMetrics, startTracing } = require('../../fixtures/otel/sdk')
const { spin } = require('../../fixtures/spin')
const { selectPoints, sumPoints } = require('../reporters/points')
const { startApp, waitUntil } = require('../support/app')
const { fc, assertProperty } = require('../support/property')
const { runNode } = require('../support/run')

const getSpans = startTracing()
const collectMetrics = startMetrics()

async function buildApp(t, options) {
  const [lines, findings] = [[], []]
  const app = Fastify({ logger: { level: 'warn', stream: { write: (line) => lines.push(JSON.parse(line)) } } })
  t.teardown(() => app.close())
  await app.register(loopwatch, { onFinding: (finding) => findings.push(finding), ...options })
  const waitForFinding = (kind, operation) =>
    waitUntil(() => findings.find((each) => each.kind === kind && each.operation === operation))
  const post = (operationName, url = '/graphql') => app.inject({ method: 'POST', url, payload: { operationName } })
  app.post('/graphql', async () => spin(80))
  return { app, lines, findings, waitForFinding, post }
}

const operation = (request) => request.body?.operationName

t.test('an operation goes wherever its route does', async (t) => {
  const { app, lines, waitForFinding, post } = await buildApp(t, { operation })
  app.post('/hooked', { preHandler: async () => void spin(80) }, async () => 'ok')
  for (const name of ['Feed', 'Search', undefined]) await post(name)
  await post('Early', '/hooked')
  const [feed, search, early] = await Promise.all(
    ['Feed', 'Search', 'Early'].map((name) => waitForFinding('block', name))
  )
  t.same([feed.request.route, early.request.phase], ['/graphql', 'hook'])
  t.not(feed.fingerprint, search.fingerprint)
  t.match(lines.find((line) => line.loopwatch?.operation === 'Feed').msg, /^POST \/graphql "Feed" \(req-1, handler\)/)
  t.ok(getSpans().some(({ attributes }) => attributes['loopwatch.operation'] === 'Search'))
  const timed = app.loopwatch.snapshot().routes.filter(({ route, loopMs }) => route === '/graphql' && loopMs > 60)
  t.same(new Set(timed.map((each) => each.operation)), new Set(['Feed', 'Search', undefined]))
  await waitUntil(async () => JSON.stringify(await collectMetrics()).includes('"loopwatch.operation":"Feed"'))
})

t.test('a request or job is counted once, under its final operation', async (t) => {
  const { app, post } = await buildApp(t, { operation })
  app.post('/counted', async () => 'ok')
  for (const name of ['Feed', 'Feed', 'Search', undefined]) await post(name, '/counted')
  await app.loopwatch.run('counted', () => {})
  await app.close()
  const points = await collectMetrics()
  t.strictSame(
    Object.fromEntries(
      selectPoints(points, 'route.requests', { 'http.route': '/counted' }).map(({ attributes, value }) => [
        attributes['loopwatch.operation'] ?? 'unnamed',
        value
      ])
    ),
    { Feed: 2, Search: 1, unnamed: 1 }
  )
  t.equal(sumPoints(points, 'route.requests', { 'loopwatch.operation': 'counted' }), 1)
})

t.test('a name stays short text, and a callback that throws is logged once', async (t) => {
  const { lines, waitForFinding, post } = await buildApp(t, { operation: ({ body }) => body.operationName.trim() })
  await post(`a\n\u001b[2J${'b'.repeat(500_000)}`)
  await waitForFinding('block', `a\ufffd\ufffd[2J${'b'.repeat(94)}`)
  t.same([(await post(1)).statusCode, (await post(2)).statusCode], [200, 200])
  t.equal(lines.filter(({ msg }) => msg.startsWith('operation failed')).length, 1)
})

t.test('a job is a unit of work of its own', async (t) => {
  const { app, findings, waitForFinding } = await buildApp(t)
  const pool = genericPool.createPool({ create: async () => ({}), destroy: async () => {} }, { max: 1 })
  app.loopwatch.watchPool(pool)
  app.get('/', async () => {
    app.loopwatch.run('later', async () => spin(await sleep(300, 80)))
    return 'ok'
  })
  await app.ready()
  const exportOrders = async (account) => (await sleep(1, spin(80))) && readFileSync(__filename) && account
  await runExample('operations.md', 'Jobs', { app, exportOrders, account: 7 })
  t.match(await waitForFinding('block', 'export-orders'), { request: undefined, origin: { function: 'exportOrders' } })
  t.match(await waitForFinding('sync-io', 'export-orders'), { call: 'fs.readFileSync' })
  t.equal(await app.loopwatch.run('sum', () => 3), 3)
  await t.rejects(
    app.loopwatch.run('fails', () => JSON.parse('{')),
    SyntaxError
  )
  await t.rejects(
    app.loopwatch.run('', () => {}),
    { code: 'LOOPWATCH_ERR_INVALID_ARGUMENT' }
  )

  await api.trace.getTracer('test').startActiveSpan('request', async (requestSpan) => {
    await app.inject('/')
    t.equal((await waitForFinding('block', 'later')).request, undefined)
    const findSpan = (name) =>
      getSpans().find((span) => span.name === name && span.attributes['loopwatch.operation'] === 'later')
    const [job, block] = [findSpan('loopwatch.job'), findSpan('loopwatch.block')]
    t.not(job.traceId, requestSpan.spanContext().traceId)
    t.same([job.links[0].spanId, block.parentId], [requestSpan.spanContext().spanId, job.spanId])
  })

  await Promise.all([app.loopwatch.run('holder', () => pool.use(() => sleep(400))), pool.use(async () => {})])
  t.match((await waitUntil(() => findings.find(({ kind }) => kind === 'pool-starvation'))).routes, [
    { operation: 'holder' }
  ])
  t.ok(app.loopwatch.snapshot().routes.some((each) => each.operation === 'export-orders' && each.method === undefined))
})

t.test('a hang line names the operation or job', async (t) => {
  for (const [url, msg] of [
    ['/graphql?name=Feed', /^GET \/graphql "Feed" \(req-1, handler\) has blocked/],
    ['/job', /^Job "export" has blocked/]
  ]) {
    const app = await startApp(t, 'operations/hangs.js')
    app.get(url).catch(() => {})
    t.match((await waitUntil(() => app.logs().find((line) => line.loopwatch?.kind === 'hang'))).msg, msg)
    app.child.kill('SIGKILL')
  }
})

t.test('50,000 made-up names leave memory and series flat', async (t) => {
  const { stdout, stderr } = await runNode(['--expose-gc', require.resolve('../../fixtures/operations/flood')])
  const { early, late, real } = JSON.parse(stdout || stderr)
  t.comment(stdout)
  t.ok(late.heapBytes - early.heapBytes < 1e6, 'memory grows by under 20 bytes for each name')
  t.ok(late.series - early.series <= 5, 'series')
  t.same(real, ['Before', 'After'], 'real names have their own figures, whether they came before or after')
})

const uses = fc.array(fc.oneof(fc.nat(20), fc.nat(5000)), { maxLength: 1500, size: 'max' })

assertProperty(t, 'a name keeps its own figures once it has them, and only so many do', uses, (names) => {
  const operations = new Operations((name) => ({ name }))
  const [counted, counts] = [new Set(), new Map()]
  return names.map(String).every((name) => {
    const route = operations.getRoute(undefined, name)
    counts.set(name, (counts.get(name) ?? 0) + 1)
    const hadOwn = counted.has(name)
    const hasOwn = route.countedAs === route
    const isEligible = counted.size < FIRST_NAMES || counts.get(name) >= USES_TO_KEEP
    if (hasOwn) counted.add(name)
    return route.name.operation === name && (hadOwn ? hasOwn : !hasOwn || isEligible) && counted.size <= MAX_KEPT
  })
})
