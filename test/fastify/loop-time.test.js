const { setTimeout: sleep } = require('node:timers/promises')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const t = require('tap')
const { hold } = require('../../fixtures/alerts/hold')
const { startTracing } = require('../../fixtures/otel/sdk')

const getSpans = startTracing()
/** Figures are rounded, and read from another clock than the test's. */
const TOLERANCE_MS = 1

async function buildApp(t, options) {
  const app = Fastify({ logger: { level: 'silent' } })
  t.teardown(() => app.close())
  await app.register(loopwatch, options)
  app.get('/other', async () => measureBlock(100))
  return app
}

/** Blocks the loop for at least `ms`, and returns the elapsed time. */
function measureBlock(ms) {
  const start = performance.now()
  hold(ms)
  return performance.now() - start
}

/** Blocks twice, and between the two awaits another request that blocks. */
async function runWork(app) {
  const firstMs = measureBlock(20)
  await sleep(1)
  const otherMs = Number((await app.inject('/other')).body)
  return { ownMs: firstMs + measureBlock(30), otherMs }
}

/** Both bounds are measured, so they hold on a busy machine. */
function assertLoopTime(t, loopMs, { ownMs, otherMs }, elapsedMs) {
  t.ok(loopMs >= ownMs - TOLERANCE_MS, `${loopMs} ms includes its own ${ownMs} ms`)
  t.ok(loopMs <= elapsedMs - otherMs + TOLERANCE_MS, `and excludes the other request's ${otherMs} ms`)
}

t.test("getLoopTime() sums a request's callbacks, including the running one", async (t) => {
  const app = await buildApp(t)
  app.get('/', async (request) => ({ work: await runWork(app), loopMs: app.loopwatch.getLoopTime(request) }))
  await app.ready()
  for (let index = 0; index < 2; index++) {
    const start = performance.now()
    const { work, loopMs } = (await app.inject('/')).json()
    assertLoopTime(t, loopMs, work, performance.now() - start)
  }
  t.equal(app.loopwatch.getLoopTime({ id: 'unknown' }), 0, 'an unknown request has none')
})

t.test('getLoopTime() is 0 when the plugin is disabled', async (t) => {
  const app = await buildApp(t, { enabled: false })
  app.get('/', async (request) => ({ ownMs: measureBlock(5), loopMs: app.loopwatch.getLoopTime(request) }))
  t.equal((await app.inject('/')).json().loopMs, 0)
})

t.test("a job's span has its loop time", async (t) => {
  const app = await buildApp(t)
  await app.ready()
  const start = performance.now()
  const work = await app.loopwatch.run('export', () => runWork(app))
  const elapsedMs = performance.now() - start
  const { attributes } = getSpans().find(({ name }) => name === 'loopwatch.job')
  assertLoopTime(t, attributes['loopwatch.loop_time.ms'], work, elapsedMs)
})
