const { AsyncLocalStorage } = require('node:async_hooks')
const diagnostics = require('node:diagnostics_channel')
const { setTimeout: sleep } = require('node:timers/promises')
const { inspect } = require('node:util')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const t = require('tap')
const { spin } = require('../../fixtures/spin')
const { startApp, waitUntil } = require('../support/app')

async function buildApp(t, options, server) {
  const [lines, blocks] = [[], []]
  const app = Fastify({
    ...server,
    logger: { level: 'warn', stream: { write: (line) => lines.push(JSON.parse(line)) }, ...server?.logger }
  })
  t.teardown(() => app.close())
  await app.register(loopwatch, {
    onFinding: (finding) => finding.kind === 'block' && finding.request && blocks.push(finding),
    ...options
  })
  app.all('/slow/:id', async () => spin(80))
  return { app, lines, blocks }
}

t.test('bad options are coded errors that name them', async (t) => {
  for (const [options, code, message] of [
    [{ thresholdMs: '50' }, 'INVALID', /"thresholdMs" must be a number from 1 to \d+, but is '50'/],
    [{ thresholdMs: 0 }, 'INVALID', /"thresholdMs"/],
    [{ thresholdMs: NaN }, 'INVALID', /"thresholdMs"/],
    [{ hangMs: Infinity }, 'INVALID', /"hangMs"/],
    [{ hangMs: null }, 'INVALID', /"hangMs"/],
    [{ onFinding: true }, 'INVALID', /"onFinding" must be a function/],
    [{ threshold: 50 }, 'UNKNOWN', /"threshold".*thresholdMs/],
    [{ onFindings() {} }, 'UNKNOWN', /"onFindings"/]
  ]) {
    await t.rejects(Fastify().register(loopwatch, options).ready(), { code: `LOOPWATCH_ERR_${code}_OPTION`, message })
  }
  const { app } = await buildApp(t, { thresholdMs: undefined })
  t.throws(() => app.get('/', { config: { loopwatch: { thresholdMs: -1 } } }, () => {}), {
    message: /"config.loopwatch.thresholdMs"/
  })
  await t.rejects(app.register(loopwatch).ready(), { code: 'LOOPWATCH_ERR_ALREADY_REGISTERED' })
})

t.test("a finding goes to the app's logger and the channel, with no request data", async (t) => {
  const published = []
  const listen = (finding) => published.push(finding)
  diagnostics.subscribe('fastify-loopwatch:finding', listen)
  t.teardown(() => diagnostics.unsubscribe('fastify-loopwatch:finding', listen))
  const { app, lines, blocks } = await buildApp(
    t,
    {},
    { logController: new Fastify.LogController({ requestIdLogLabel: 'rid' }) }
  )
  await app.inject({
    method: 'POST',
    url: '/slow/hunter2?q=hunter2',
    headers: { cookie: 'hunter2' },
    body: { hunter2: 1 }
  })
  const block = await waitUntil(() => blocks[0])
  t.match(
    lines.find(({ rid }) => rid === 'req-1'),
    {
      level: 40,
      loopwatch: { kind: 'block', cause: 'cpu', fingerprint: block.fingerprint },
      msg: /^POST \/slow\/:id \(req-1, handler\) blocked the event loop for \d+ ms: CPU work.*worker thread/
    }
  )
  t.ok(published.includes(block))
  t.same(JSON.parse(JSON.stringify(block)), block, 'it is plain JSON')
  t.notMatch(JSON.stringify([lines, blocks, app.loopwatch.snapshot()]), 'hunter2')
})

t.test('a line carries no ids from the context of a bystander', async (t) => {
  const storage = new AsyncLocalStorage()
  const { app, lines } = await buildApp(t, {}, { logger: { mixin: () => ({ user: storage.getStore() }) } })
  app.addHook('onRequest', (request, _reply, done) => storage.run(request.url, done))
  await app.ready()
  await sleep(200)
  await storage.run('bystander', () => app.inject('/slow/1'))
  t.equal((await waitUntil(() => lines.find(({ reqId }) => reqId))).user, undefined)
})

t.test('a failing onFinding is logged, and never reaches the app', async (t) => {
  for (const onFinding of [() => JSON.parse('{'), async () => JSON.parse('{')]) {
    const { app, lines } = await buildApp(t, { onFinding })
    t.equal((await app.inject('/slow/1')).statusCode, 200)
    t.match(await waitUntil(() => lines.find(({ err }) => err)), {
      msg: /^onFinding failed/,
      err: { type: 'SyntaxError' }
    })
    await app.close()
  }
})

t.test('a slow onFinding does not report itself', async (t) => {
  const causes = []
  const { app } = await buildApp(t, {
    onFinding: ({ kind, origin }) => kind === 'block' && causes.push(origin?.function) && spin(80)
  })
  await app.inject('/slow/1')
  await waitUntil(() => causes.length > 0)
  await sleep(500)
  t.notOk(causes.includes('onFinding'))
})

t.test('close reports what is pending, with the count of suppressed lines', async (t) => {
  const { app, lines, blocks } = await buildApp(t)
  for (let n = 0; n < 5; n++) await app.inject('/slow/1')
  await app.close()
  t.equal(blocks.length, 5)
  const counts = lines
    .map(({ loopwatch, loopwatchRepeats }) => loopwatch ?? loopwatchRepeats)
    .filter((record) => record?.request)
  t.equal(
    counts.reduce((sum, { count = 1 }) => sum + count, 0),
    5
  )
})

t.test('instances share one monitor, and receive only the findings of their own requests', async (t) => {
  const [one, two] = [await buildApp(t), await buildApp(t)]
  await Promise.all([one.app.ready(), two.app.ready()])
  await one.app.inject('/slow/1')
  await one.app.close()
  await two.app.inject({ method: 'PUT', url: '/slow/2' })
  await two.app.close()
  t.same(
    [one, two].map(({ blocks }) => blocks.map(({ request }) => request.method)),
    [['GET'], ['PUT']]
  )
})

t.test('a promise or timer that the app prints shows nothing of its request', async (t) => {
  const { app } = await buildApp(t)
  app.get('/print/:id', async () => inspect([Promise.resolve(), setTimeout(() => {}, 1)], { depth: 3 }))
  t.notMatch((await app.inject('/print/hunter2')).body, 'hunter2')
})

t.test('lag: an idle loop reads near zero, and no block is lost', async (t) => {
  const app = await startApp(t, 'stalls/machine.js')
  await sleep(1500)
  const idle = await app.snapshot()
  t.ok(idle.lag.p50Ms < 5 && idle.utilization < 0.5, JSON.stringify(idle.lag))
  await app.get('/spin/300')
  for (let n = 0; n < 3; n++, await sleep(600)) t.ok((await app.snapshot()).lag.maxMs >= 200)

  const { app: fresh } = await buildApp(t)
  await fresh.ready()
  spin(300)
  t.ok(fresh.loopwatch.snapshot().lag.maxMs >= 200, 'not even one in the first instant, read in the same turn')
})
