// The metrics and the diagnostics channel of a real process. metrics.test.js covers the counting rules.

const { once } = require('node:events')
const http = require('node:http')
const { join } = require('node:path')
const t = require('tap')
const { FIXTURES, parseJsonLines, startApp, waitUntil } = require('../support/app')
const { requireInternal } = require('../support/package')
const { runNode } = require('../support/run')
const { readPoints, selectPoints, sumPoints, waitForPoints } = require('./points')
const { warmUp } = require('./warm-up')

const { METRIC_NAMES } = requireInternal('reporters/semconv')

const LOOP_TIME = 'route.loop_time.seconds'
const REQUESTS = 'route.requests'
const BLOCK = { 'loopwatch.kind': 'block' }
const byRoute = (route) => ({ 'http.route': route })
const hasRoute = (route) => (finding) => finding.request?.route === route

const runFinalExport = (env) => runNode([join(FIXTURES, 'otel/final-export.js')], { env })

t.jobs = 2

t.test('one process', async (t) => {
  const app = await startApp(t, 'otel/metrics-app.js')
  await warmUp(app)
  const getJson = async (url) => JSON.parse((await app.get(url)).body)
  const waitForBlocks = (count) =>
    waitUntil(() => {
      const blocks = app.of('block').filter(hasRoute('/block/:id'))
      return blocks.length === count && blocks
    })

  await t.test('without an SDK, the API is not loaded', async (t) => {
    await app.get('/block/1')
    await waitForBlocks(1)
    t.strictSame(await getJson('/modules'), [])
  })

  await t.test('with a late SDK, the metrics agree with the findings and the snapshot', async (t) => {
    await app.get('/start-sdk')
    const [stream] = await once(http.get(`${app.url}/stream`), 'response')
    stream.on('error', () => {})
    for (let index = 0; index < 4; index++) await app.get('/block/hunter2?token=hunter2')
    for (let index = 0; index < 10; index++) await app.get('/work/5')
    for (const url of ['/job', '/job', '/missing/hunter2']) await app.get(url)
    const blocks = await waitForBlocks(5)
    // Intervals are counted in order, so this request's interval is the last that the assertions need.
    await app.get('/innocent/1')
    const points = await waitForPoints(app, (points) => sumPoints(points, REQUESTS, byRoute('/innocent/:id')) === 1)
    const { loopMs } = (await app.snapshot()).routes.find(({ route }) => route === '/work/:ms')
    const getSum = (name, labels) => sumPoints(points, name, labels)

    t.strictSame(
      selectPoints(points, 'findings', byRoute('/block/:id')).map(({ attributes, value }) => [attributes, value]),
      [[{ ...BLOCK, ...byRoute('/block/:id'), 'http.request.method': 'GET', 'loopwatch.cause': 'sync-wait' }, 5]]
    )
    const blockedMs = blocks.reduce((sum, { durationMs }) => sum + durationMs, 0)
    t.ok(Math.abs(getSum('blocked.seconds', byRoute('/block/:id')) - blockedMs / 1000) < 1e-6)
    t.ok(Math.abs(getSum(LOOP_TIME, byRoute('/work/:ms')) - loopMs / 1000) < 0.001, 'loop time is counted once')
    t.ok(loopMs > 30, 'a route that never blocks has loop time')
    t.equal(getSum(REQUESTS, byRoute('/work/:ms')), 10)
    t.equal(getSum(REQUESTS, { 'loopwatch.operation': 'rebuild' }), 2)
    t.ok(getSum('lag.max.seconds') >= blocks[0].durationMs / 1000 - 0.001)
    t.ok(getSum('lag.p50.seconds') < getSum('lag.max.seconds'))
    t.ok(getSum('utilization.ratio') > 0 && getSum('utilization.ratio') < 1)
    t.equal(getSum('connections.open'), 2)
    t.equal(getSum('connections.streaming'), 1)
    t.equal(getSum('requests.in_flight'), 1)
    t.ok(getSum('memory.rss.bytes') > getSum('memory.heap_used.bytes'))
    const expectedNames = new Set(METRIC_NAMES.filter((name) => !/\.pool\.|\.protect\.|paused/.test(name)))
    t.strictSame(expectedNames.difference(new Set(points.map(({ name }) => name))), new Set())
    t.notMatch(JSON.stringify(points), 'hunter2')
    const spans = await getJson('/spans')
    t.equal(spans.filter(({ attributes }) => attributes['http.route'] === '/block/:id').length, 4)
    stream.destroy()
  })

  await t.test('with two instances, nothing is counted twice', async (t) => {
    const agent = new http.Agent({ keepAlive: true })
    const [response] = await once(
      http.get(`${(await app.get('/second/open')).body}/second/block`, { agent }),
      'response'
    )
    await response.toArray()
    const startTime = Date.now()
    await app.get('/background')
    await app.next('block', ({ request, time, durationMs }) => !request && time + durationMs > startTime)
    await app.get('/innocent/2')
    const points = await waitForPoints(app, (points) => sumPoints(points, REQUESTS, byRoute('/innocent/:id')) === 2)
    const getSum = (name, labels) => sumPoints(points, name, labels)

    t.equal(
      getSum('findings', { ...BLOCK, ...byRoute(undefined) }),
      app.of('block').filter(({ request }) => !request || request.uncertain).length
    )
    t.equal(getSum('findings', byRoute('/second/block')), 1)
    t.equal(getSum(REQUESTS, byRoute('/second/block')), 1)
    t.ok(getSum(LOOP_TIME, byRoute('/second/block')) < 1.9 * getSum('blocked.seconds', byRoute('/second/block')))
    t.equal(selectPoints(points, 'lag.max.seconds').length, 1)
    t.equal(getSum('connections.open'), 2, 'one connection per instance')
    agent.destroy()
    await app.get('/second/close')
    t.equal(sumPoints(await readPoints(app), 'connections.open'), 1)
  })

  await t.test('the channel publishes each finding once, beyond the log limit and with two instances', async (t) => {
    const published = (await getJson('/published')).filter(({ request }) => request?.route !== '/second/block')
    await waitUntil(() => app.findings.length >= published.length)
    t.strictSame(published, app.findings.slice(0, published.length))
    t.equal(published.filter(hasRoute('/block/:id')).length, 5)
  })
})

t.test("the SDK's final export, after the app has closed, has all counts", async (t) => {
  const [{ points }] = parseJsonLines((await runFinalExport()).stdout)
  t.equal(sumPoints(points, 'findings', byRoute('/block')), 1)
  t.equal(sumPoints(points, REQUESTS, byRoute('/block')), 1)
  t.ok(sumPoints(points, LOOP_TIME, byRoute('/block')) > 0.03)
  t.ok(sumPoints(points, 'lag.max.seconds') > 0.03)
})

t.test('if the API cannot be loaded, only the telemetry is lost', async (t) => {
  const { stdout, logs } = await runFinalExport({ API: 'missing' })
  t.strictSame(parseJsonLines(stdout), [{ points: [] }])
  t.equal(logs.filter(({ msg }) => msg.includes('@opentelemetry/api cannot be loaded')).length, 1)
  t.ok(logs.some(({ loopwatch }) => loopwatch?.request?.route === '/block'))
})
