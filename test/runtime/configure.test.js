const Fastify = require('fastify')
const t = require('tap')
const loopwatch = require('fastify-loopwatch')
const { requireInternal } = require('../support/package')
const { DEFAULTS, applyChanges, checkOptions, readEnvOptions } = requireInternal('model/options')
const { startApp, waitUntil } = require('../support/app')

const FILE = 'fleet/configurable-app.js'
const configure = (app, changes) => app.get(`/configure?changes=${encodeURIComponent(JSON.stringify(changes))}`)
const getCulprits = (app, kind) => app.of(kind).flatMap(({ request, operation }) => operation ?? request?.route ?? [])

t.jobs = 3

t.test('configure() applies to routes and jobs that have already run', async (t) => {
  const app = await startApp(t, FILE, { options: { thresholdMs: 60_000 } })
  const sendRequests = async () => {
    for (const url of ['/hold/400', '/own/400', '/job/400']) await app.get(url)
  }
  await sendRequests()
  await configure(app, { thresholdMs: 200 })
  await sendRequests()
  await app.next('block', ({ operation }) => operation === 'export')
  await configure(app, { thresholdMs: 60_000 })
  await sendRequests()
  await app.close()
  t.strictSame(getCulprits(app, 'block'), ['/hold/:ms', 'export'])
})

t.test('a new hangMs applies to the route that ran last', async (t) => {
  const app = await startApp(t, FILE, { options: { hangMs: 60_000 } })
  await app.get('/hold/400')
  await app.get(`/hold/1?changes=${encodeURIComponent('{"hangMs":200}')}`)
  // The route blocks until the test kills the process.
  app.get('/hold/Infinity').catch(() => {})
  const hang = await waitUntil(() =>
    app.logs().find(({ loopwatch }) => loopwatch?.kind === 'hang' && loopwatch.request)
  )
  t.equal(hang.reqId, 'req-3')
})

t.test('an alert that is turned off resolves', async (t) => {
  const alerts = { windowMs: 2000, lagMs: false, blockedShare: false, utilization: 0.001 }
  const app = await startApp(t, FILE, { options: { alerts } })
  await waitUntil(async () => (await app.get('/hold/20')) && app.alerts.length > 0)
  await configure(app, { alerts: { utilization: false } })
  await waitUntil(() => app.alerts.length > 1)
  t.match(app.alerts, [
    { state: 'firing', message: /^Alert "utilization" is firing/ },
    { state: 'resolved', message: /^Alert "utilization" was turned off/ }
  ])
  t.strictSame((await app.snapshot()).alerts, [])
})

t.test('omitted options keep their values', async (t) => {
  const settings = { ...DEFAULTS, allow: [{ call: 'a' }, { call: 'b' }], alerts: { lagMs: 5, windowMs: 2000 } }
  t.strictSame(applyChanges(settings, { allow: [{ call: 'c' }], alerts: { lagMs: 9 } }), {
    ...DEFAULTS,
    allow: [{ call: 'c' }],
    alerts: { lagMs: 9, windowMs: 2000 }
  })
  t.equal(applyChanges(settings, { alerts: false }).alerts, false)
})

for (const enabled of [true, false]) {
  t.test(`configure() rejects invalid changes, with enabled: ${enabled}`, async (t) => {
    const app = Fastify()
    t.teardown(() => app.close())
    await app.register(loopwatch, { enabled })
    for (const [changes, message] of [
      [{ thresholdMs: 0 }, /"thresholdMs" must be a number/],
      [{ treshold: 1 }, /Unknown option "treshold"/],
      [{ alerts: { lagMs: '5' } }, /"alerts.lagMs"/],
      [{ summaryIntervalMs: 999 }, /"summaryIntervalMs" must be/],
      [{ logLevel: 'loud' }, /"logLevel" must be one of/],
      [{ enabled: false }, /"enabled" must be given at registration/],
      [undefined, /must be an object/]
    ])
      t.throws(() => app.loopwatch.configure(changes), { code: /^LOOPWATCH_ERR_/, message })
  })
}

t.test('environment variables apply to an explicit registration, and options override them', async (t) => {
  const runWithOptions = async (options) => {
    const app = await startApp(t, FILE, { options, env: { LOOPWATCH_THRESHOLD_MS: '60000' } })
    await app.get('/hold/500')
    await app.close()
    return getCulprits(app, 'block')
  }
  t.strictSame(await runWithOptions({}), [])
  t.strictSame(await runWithOptions({ thresholdMs: 50 }), ['/hold/:ms'])
})

t.test('summaryIntervalMs and its variable accept false, or 1000 and more', async (t) => {
  const readVariable = (text) => readEnvOptions({ LOOPWATCH_SUMMARY_INTERVAL_MS: text })
  for (const summaryIntervalMs of [false, 1000]) {
    t.strictSame(checkOptions({ summaryIntervalMs }), { summaryIntervalMs })
    t.strictSame(readVariable(` ${summaryIntervalMs} `), { summaryIntervalMs })
  }
  const createError = (name) => ({ code: 'LOOPWATCH_ERR_INVALID_OPTION', message: RegExp(`"${name}" must be .*1000`) })
  for (const summaryIntervalMs of [999, 0, true, null, '1000', NaN, Infinity])
    await t.rejects(Fastify().register(loopwatch, { summaryIntervalMs }).ready(), createError('summaryIntervalMs'))
  for (const text of ['999', '0', 'true', '5s'])
    t.throws(() => readVariable(text), createError('LOOPWATCH_SUMMARY_INTERVAL_MS'))
})

t.test('configure() starts and stops the summaries that the variable turned off', async (t) => {
  const env = { LOOPWATCH_SUMMARY_INTERVAL_MS: 'false' }
  const startLoggingApp = () => startApp(t, FILE, { env, server: { logger: true }, options: { logLevel: 'info' } })
  const getSummaries = (app) => app.logs().flatMap(({ loopwatchSummary }) => loopwatchSummary ?? [])
  const [unchanged, app] = await Promise.all([startLoggingApp(), startLoggingApp()])
  await unchanged.get('/hold/20')
  await unchanged.close()
  t.strictSame(getSummaries(unchanged), [], 'not even on close')

  await configure(app, { summaryIntervalMs: 1000 })
  // The wait times out before the default interval ends.
  await waitUntil(async () => (await app.get('/hold/20')) && getSummaries(app).length > 0)
  await configure(app, { summaryIntervalMs: false })
  await app.get('/job/20')
  await app.close()
  const routes = getSummaries(app).flatMap((summary) => summary.routes)
  t.ok(routes.some(({ route }) => route === '/hold/:ms'))
  t.notOk(routes.some(({ operation }) => operation === 'export'))
})
