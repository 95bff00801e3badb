// The counting rules, with simulated ticks and a real SDK and registry.

const { metrics: metricsApi } = require('@opentelemetry/api')
const { Registry } = require('@prometheus-io/client')
const t = require('tap')
const { startMetrics } = require('../../fixtures/otel/sdk')
const { requireInternal } = require('../support/package')
const { fc } = require('../support/property')
const { selectPoints, sumPoints } = require('./points')

const { Metrics } = requireInternal('reporters/metrics/metrics')
const { METRICS } = requireInternal('reporters/semconv')

const LOOP_TIME = 'route.loop_time.seconds'
const REQUESTS = 'route.requests'
const createPercentiles = (ms) => ({ p50Ms: ms, p99Ms: ms, maxMs: ms })
const createUsage = (route, ms, count) => ({ route: { name: { method: 'GET', route } }, ms, count })
const byRoute = (route) => ({ 'http.route': route })

/** Returns a reporter, and the mutable state that it reads. */
function createMetrics() {
  const state = { routes: [], pools: [], firingAlerts: [], registries: [] }
  const metrics = new Metrics({
    getThreadStats: () => ({
      lag: createPercentiles(0),
      utilization: 0,
      requestsInFlight: 0,
      threadPool: { size: 4, wait: createPercentiles(0), jobs: {} },
      memory: { rssBytes: 2, heapUsedBytes: 1 }
    }),
    getCurrentInterval: () => ({ routes: state.routes }),
    getConnections: () => [],
    getPools: () => state.pools,
    getPacing: () => [],
    getFiringAlerts: () => new Set(state.firingAlerts),
    getRegistries: () => state.registries,
    warn: (message) => t.fail(message)
  })
  const report = (kind, route, fields) =>
    metrics.finding({ kind, durationMs: 100, request: route && { method: 'GET', route }, ...fields }, {})
  return { metrics, state, report, tick: (routes = []) => metrics.tick({ routes }) }
}

t.test('each name ends in its unit, so that all exporters derive the same Prometheus name', async (t) => {
  const suffixes = { s: '.seconds', By: '.bytes', 1: '.ratio' }
  const isValid = ([name, { unit }]) => unit.startsWith('{') || name.endsWith(suffixes[unit])
  t.strictSame(
    Object.entries(METRICS).filter((entry) => !isValid(entry)),
    []
  )
})

t.test('an interval is counted at its tick, and the unfinished one at stop()', async (t) => {
  const collect = startMetrics()
  const { metrics, state, tick } = createMetrics()
  const readTotals = async () => {
    const points = await collect()
    return [LOOP_TIME, REQUESTS].map((name) => sumPoints(points, name, byRoute('/a')))
  }
  tick([createUsage('/a', 250, 3)])
  t.strictSame(await readTotals(), [0.25, 3])
  state.routes = [createUsage('/a', 500, 0)]
  metrics.stop()
  t.strictSame(await readTotals(), [0.75, 3])
})

t.test('for any traffic, the route counters are exact, bounded, and have the same labels', async (t) => {
  const usage = fc.tuple(fc.nat(600), fc.nat(30), fc.nat(5)).map(([id, ms, count]) => createUsage(`/${id}`, ms, count))
  const traffic = fc.array(fc.array(usage, { maxLength: 150, size: 'max' }), { maxLength: 8 })
  const property = fc.asyncProperty(traffic, async (intervals) => {
    const collect = startMetrics()
    const { tick } = createMetrics()
    for (const routes of intervals) tick(routes)
    const points = await collect()
    const getExpectedSum = (key) => intervals.flat().reduce((sum, entry) => sum + entry[key], 0)
    const getLabels = (name) => selectPoints(points, name).map(({ attributes }) => JSON.stringify(attributes))
    return (
      sumPoints(points, REQUESTS) === getExpectedSum('count') &&
      Math.abs(sumPoints(points, LOOP_TIME) * 1000 - getExpectedSum('ms')) < 1e-6 &&
      getLabels(LOOP_TIME).length <= 201 &&
      getLabels(LOOP_TIME).join() === getLabels(REQUESTS).join()
    )
  })
  await t.resolves(fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: 25 }))
})

t.test('after 5,000 cheap routes with sync calls, a costly route and its block still get series', async (t) => {
  const collect = startMetrics()
  const { report, tick } = createMetrics()
  const routes = Array.from({ length: 5000 }, (_, index) => `/${index}`)
  for (const route of routes) report('sync-io', route)
  tick(routes.map((route) => createUsage(route, 1, 1)))
  report('block', '/late')
  tick([createUsage('/late', 100, 1)])
  const points = await collect()

  t.equal(sumPoints(points, 'findings', { 'loopwatch.kind': 'sync-io' }), 5000)
  t.equal(selectPoints(points, 'findings', { 'loopwatch.kind': 'sync-io' }).length, 101)
  t.equal(sumPoints(points, 'findings', byRoute('/late')), 1)
  t.equal(sumPoints(points, LOOP_TIME, byRoute('/late')), 0.1)
  t.equal(sumPoints(points, REQUESTS, byRoute('(other)')), 4900)
})

t.test('a late SDK gets the earlier findings, and its replacement does not get them again', async (t) => {
  metricsApi.disable()
  const { report, tick } = createMetrics()
  report('block', '/a')
  for (const expectedCount of [1, 0]) {
    const collect = startMetrics()
    tick()
    const points = await collect()
    t.equal(sumPoints(points, 'findings'), expectedCount)
    t.equal(selectPoints(points, 'block.duration.seconds').length, expectedCount)
    t.equal(sumPoints(points, 'threadpool.size'), 4)
  }
})

t.test('a pause is not blocked time, an uncertain block has no route, and a returned leak is no finding', async (t) => {
  const collect = startMetrics()
  const { report } = createMetrics()
  report('pool-leak', '/a', { pool: { name: 'db' }, returned: true })
  report('pause', undefined, { cause: 'suspended', durationMs: 2000 })
  report('block', undefined, { request: { method: 'GET', route: '/a', uncertain: true } })
  const points = await collect()
  t.equal(sumPoints(points, 'paused.seconds', { 'loopwatch.cause': 'suspended' }), 2)
  t.equal(sumPoints(points, 'blocked.seconds', byRoute(undefined)), 0.1)
  t.equal(sumPoints(points, 'findings'), 2)
})

t.test('an alert is counted each time that it starts to fire', async (t) => {
  const collect = startMetrics()
  const { state, tick } = createMetrics()
  for (const firingAlerts of [['lag'], ['lag'], [], ['lag']]) {
    state.firingAlerts = firingAlerts
    tick()
  }
  const points = await collect()
  t.equal(sumPoints(points, 'alert.fired', { 'loopwatch.alert': 'lag' }), 2)
  t.has(selectPoints(points, 'alert.fired', { 'loopwatch.alert': 'utilization' }), [{ value: 0 }])
})

t.test('pools of one name add their counts and report the maximum wait, until they close', async (t) => {
  const collect = startMetrics()
  const { state, tick } = createMetrics()
  const createPool = (used, ms) => ({ name: 'db', used, wait: createPercentiles(ms), hold: createPercentiles(0) })
  const readGauges = async () => {
    const points = await collect()
    return ['pool.used', 'pool.wait.max.seconds'].map((name) => selectPoints(points, name).map(({ value }) => value))
  }
  state.pools = [createPool(2, 500), createPool(3, 250)]
  tick()
  t.strictSame(await readGauges(), [[5], [0.5]])
  state.pools = []
  t.strictSame(await readGauges(), [[0], [0]])
})

t.test('a registry stops receiving counts when no app has it', async (t) => {
  const { metrics, report, tick } = createMetrics()
  const registry = new Registry()
  metrics.addRegistry(registry)
  report('block')
  tick()
  report('block')
  t.match(await registry.metrics(), 'loopwatch_findings_total{loopwatch_kind="block"} 1\n')
})
