const { existsSync } = require('node:fs')
const { join } = require('node:path')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const t = require('tap')
const { hold } = require('../../fixtures/alerts/hold')
const { runExample } = require('../../fixtures/doc-example')
const { FIXTURES, parseJsonLines, waitUntil } = require('../support/app')
const { runNode } = require('../support/run')

const SYNC_CALLS = /^loopwatch_findings_total\{loopwatch_kind="sync-io",.*http_route="\/exists".*\} (\d+)$/gm
const getSyncCallCounts = (scrape) => Array.from(scrape.matchAll(SYNC_CALLS), ([, count]) => Number(count))

function getValue(scrape, series) {
  const line = scrape.split('\n').find((line) => line.startsWith(`loopwatch_${series} `))
  return line && Number(line.split(' ').at(-1))
}

function createApp(t) {
  const app = Fastify({ logger: { level: 'silent' } })
  t.teardown(() => app.close())
  return app.get('/exists', async () => existsSync(__filename))
}

async function sendRequests(app, count) {
  for (let index = 0; index < count; index++) await app.inject('/exists')
}

for (const clientName of ['@prometheus-io/client', 'prom-client']) {
  const client = require(clientName)
  const { Counter, register, Registry } = client

  t.test(`${clientName}: the documented example serves the counters and the histogram`, async (t) => {
    t.teardown(() => register.clear())
    const app = createApp(t)
    await runExample('opentelemetry.md', 'Prometheus clients', { app, loopwatch, require: () => client })
    app.get('/block', async () => hold(600))
    await sendRequests(app, 20)
    await app.inject('/block')
    const scrape = await waitUntil(async () => {
      const { body } = await app.inject('/metrics')
      return /^loopwatch_findings_total.*"block".*http_route="\/block"\} 1$/m.test(body) && body
    })
    const getHistogramValue = (suffix) => getValue(scrape, `block_duration_seconds_${suffix}`)
    t.strictSame(getSyncCallCounts(scrape), [20])
    t.ok(getHistogramValue('bucket{le="30"}') > getHistogramValue('bucket{le="0.5"}'))
    t.equal(getHistogramValue('bucket{le="+Inf"}'), getHistogramValue('count'))
    t.ok(getHistogramValue('sum') > 0.5)
  })

  t.test(`${clientName}: apps share a registry, which keeps its counts after they close`, async (t) => {
    const prometheus = new Registry(Registry.OPENMETRICS_CONTENT_TYPE)
    for (const apps of [[createApp(t), createApp(t)], [createApp(t)]]) {
      for (const app of apps) await sendRequests(app.register(loopwatch, { prometheus }), 2)
      await prometheus.metrics()
      for (const app of apps) await app.close()
    }
    const scrape = await prometheus.metrics()
    t.strictSame(getSyncCallCounts(scrape), [6])
    t.equal(getValue(scrape, 'route_requests_total{http_request_method="GET",http_route="/exists"}'), 6)
    t.notMatch(scrape, '_total_total')
    prometheus.resetMetrics()
    t.strictSame(getSyncCallCounts(await prometheus.metrics()), [])
  })

  t.test(`${clientName}: operation names from clients are bounded, escaped, and all counted`, async (t) => {
    const prometheus = new Registry()
    const app = createApp(t).register(loopwatch, { prometheus, operation: ({ query }) => query.name })
    for (let index = 0; index < 80; index++) await app.inject({ url: '/exists', query: { name: `a"b${index}` } })
    await app.close()
    const scrape = await prometheus.metrics()
    t.strictSame(getSyncCallCounts(scrape), [...Array(50).fill(1), 30])
    for (const [operation, count] of Object.entries({ 'a\\"b0': 1, '(other)': 30 })) {
      const labels = `http_request_method="GET",http_route="/exists",loopwatch_operation="${operation}"`
      t.equal(getValue(scrape, `route_requests_total{${labels}}`), count, operation)
    }
  })

  t.test(`${clientName}: an invalid registry is rejected, and a name conflict is logged`, async (t) => {
    await t.rejects(
      createApp(t).register(loopwatch, { prometheus: client }).ready(),
      /"prometheus" must be a Registry of @prometheus-io\/client or prom-client/
    )
    const [prometheus, lines] = [new Registry(), []]
    new Counter({ name: 'loopwatch_findings_total', help: 'Conflict', registers: [prometheus] }).inc()
    const app = Fastify({ logger: { level: 'error', stream: { write: (line) => lines.push(line) } } })
    await app.register(loopwatch, { prometheus }).ready()
    await app.close()
    t.match(lines, [/loopwatch_findings_total has already been registered/])
  })

  t.test(`${clientName}: the gauges of a cluster are the sum of its live workers after a restart`, async (t) => {
    const { stdout, stderr } = await runNode([join(FIXTURES, 'fleet/worker-restart.js'), clientName], {
      env: { UV_THREADPOOL_SIZE: '4' }
    })
    const [{ before, after } = t.fail(stderr)] = parseJsonLines(stdout)
    for (const scrape of [before, after]) {
      t.equal(getValue(scrape, 'threadpool_size'), 8)
      t.equal(getValue(scrape, 'pool_limit{loopwatch_pool="db"}'), 10)
    }
    t.equal(
      getValue(after, 'route_requests_total{http_request_method="GET",http_route="/worker-1"}'),
      clientName === 'prom-client' ? undefined : 3,
      'only @prometheus-io/client keeps the counters of the exited worker'
    )
  })
}

t.test('fastify-metrics serves the metrics, also when it clears the registry', async (t) => {
  const { register } = require('@prometheus-io/client')
  t.teardown(() => register.clear())
  const app = createApp(t)
  await app.register(loopwatch, { prometheus: register })
  await app.register(require('fastify-metrics'), { clearRegisterOnInit: true, defaultMetrics: { enabled: false } })
  t.equal(app.metrics.client.register, register)
  await sendRequests(app, 1)
  await t.resolves(waitUntil(async () => getSyncCallCounts((await app.inject('/metrics')).body)[0] === 1))
})
