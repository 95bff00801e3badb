const { AsyncLocalStorage } = require('node:async_hooks')
const http = require('node:http')
const { setTimeout: sleep } = require('node:timers/promises')
const { context, trace } = require('@opentelemetry/api')
const { AsyncLocalStorageContextManager } = require('@opentelemetry/context-async-hooks')
const { TracerProvider } = require('@opentelemetry/sdk-trace')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const { Registry } = require('prom-client')
const t = require('tap')
const { findMarkedLine, spin } = require('../../fixtures/spin')
const { startApp, waitUntil } = require('../support/app')
const { requireInternal } = require('../support/package')
const { Scheduler } = requireInternal('protect/scheduler')

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
trace.setGlobalTracerProvider(new TracerProvider())

const NO_TIMEOUT = { maxWaitMs: 300_000 }
const COST_MS = 4

/** Starts an app in this process, whose route /work is known to be costly. */
async function startServer(t, { protect = NO_TIMEOUT, options, server, route, setUp, respond, method = 'GET' } = {}) {
  const [lines, handled] = [[], []]
  const stream = { write: (line) => lines.push(JSON.parse(line)) }
  const app = Fastify({ logger: { level: 'warn', stream }, forceCloseConnections: true, ...server })
  t.teardown(() => app.close())
  await app.register(loopwatch, { protect, ...options })
  await setUp?.(app)
  let arrivalCount = 0
  let injectNested
  const work = { method, url: '/work' }
  app.all('/work', { ...route }, async (request, reply) => {
    const id = request.headers['x-id']
    spin(COST_MS)
    if (id === undefined) injectNested?.()
    else handled.push(id)
    return id && respond ? respond(request, reply) : 'ok'
  })
  app.server.on('request', () => arrivalCount++)
  await app.listen({ host: '127.0.0.1', port: 0 })
  for (let count = 0; count < 3; count++) await app.inject(work).then(() => sleep(15))

  return {
    app,
    lines,
    handled,
    getRecords: () => lines.filter((line) => line.loopwatchPacing),
    /** Keeps nested requests in the queue, which go first, so every other request waits until the result is called. */
    async holdQueue() {
      const { promise, resolve } = Promise.withResolvers()
      await new Promise((onStarted) =>
        app.loopwatch.run('hold', () => {
          injectNested = AsyncLocalStorage.bind(() => setImmediate(() => app.inject(work).catch(() => {})))
          for (let count = 0; count < 12; count++) injectNested()
          setImmediate(onStarted)
          return promise
        })
      )
      const release = () => resolve((injectNested = undefined))
      t.teardown(release)
      return release
    },
    /** Resolves when the server has read the request's headers. */
    async send(id, body, headers) {
      const expectedCount = arrivalCount + 1
      const request = http.request(`${app.listeningOrigin}/work`, {
        method,
        headers: { 'x-id': id, 'content-type': 'text/plain', ...headers },
        agent: false
      })
      const response = new Promise((resolve) => request.on('response', resolve).on('error', resolve))
      request.end(body)
      await waitUntil(() => arrivalCount >= expectedCount)
      return { request, response, status: response.then(({ statusCode }) => statusCode) }
    }
  }
}

const getPacing = (app) => app.loopwatch.snapshot().pacing.find(({ route }) => route === '/work')

/** Sends `count` requests in one turn of the loop. */
const injectBurst = (app, count, request = '/work') =>
  Promise.all(Array.from({ length: count }, () => app.inject(request)))

t.test('requests wait in order and in their own context, and one whose client left never runs', async (t) => {
  const [storage, registry, contexts] = [new AsyncLocalStorage(), new Registry(), []]
  const { app, handled, holdQueue, send, getRecords } = await startServer(t, {
    options: { prometheus: registry },
    setUp(app) {
      // As an instrumentation of node:http does, ahead of every hook.
      const emit = app.server.emit.bind(app.server)
      app.server.emit = (event, ...args) => {
        if (event !== 'request') return emit(event, ...args)
        const id = args[0].headers['x-id']
        const traced = trace.setSpan(context.active(), trace.getTracer('test').startSpan(id))
        return context.with(traced, () => storage.run(id, emit, event, ...args))
      }
    },
    respond: () => contexts.push(`${storage.getStore()} ${trace.getActiveSpan()?.name}`)
  })
  const getMetric = async (name) =>
    Number(new RegExp(`^loopwatch_protect_${name}{.*"/work".*} (.*)`, 'm').exec(await registry.metrics())?.[1])
  const release = await holdQueue()
  const [first, abandoned, last] = [await send('first'), await send('abandoned'), await send('last')]
  abandoned.request.destroy()
  await waitUntil(() => getPacing(app)?.abandoned === 1)
  t.same([handled, await getMetric('pacing')], [[], 1])
  release()
  t.same([await first.status, await last.status], [200, 200])
  t.same(contexts, ['first first', 'last last'])
  const [started, ended] = await waitUntil(() => getRecords().length > 1 && getRecords())
  t.match(started.msg, /^Pacing GET \/work: it took \d+% of the event loop/)
  t.match(ended.msg, /^Stopped pacing GET \/work after .* requests waited .* 0 rejected, 1 left by their clients\.$/)
  t.same([getPacing(app), await getMetric('held_total')], [undefined, ended.loopwatchPacing.held])
})

t.test('a waiting POST is dropped when its client leaves, and otherwise gets its whole body', async (t) => {
  const { app, handled, holdQueue, send } = await startServer(t, {
    method: 'POST',
    respond: ({ body }) => String(body.length)
  })
  const release = await holdQueue()
  const cases = [1e3, 2 ** 16, 2e5, 2 ** 20].flatMap((size) => [[size], [size, { 'transfer-encoding': 'chunked' }]])
  const kept = []
  for (const [size, headers] of cases) {
    const { request } = await send('abandoned', 'x'.repeat(size), headers)
    await waitUntil(() => request.writableFinished)
    request.destroy()
    kept.push(await send('kept', 'x'.repeat(size), headers))
  }
  await waitUntil(() => getPacing(app)?.abandoned === cases.length)
  release()
  t.same(
    await Promise.all(kept.map(async ({ response }) => Number(await (await response).toArray()))),
    cases.map(([size]) => size)
  )
  t.same(handled, Array(cases.length).fill('kept'))
})

t.test('a request that handlerTimeout ends never runs, and is not counted as abandoned', async (t) => {
  const { app, handled, holdQueue, send } = await startServer(t, { route: { handlerTimeout: 300 } })
  const release = await holdQueue()
  t.equal(await (await send('timeout')).status, 503)
  await waitUntil(() => getPacing(app))
  t.has(getPacing(app), { abandoned: 0, rejected: 0 })
  release()
  await app.close()
  t.same(handled, [])
})

const RESPONSES = {
  'a reply after an await': () => sleep(20, 'ok'),
  'a stream that never ends': (_request, reply) => void reply.hijack().raw.writeHead(200).write('event')
}

for (const [name, respond] of Object.entries(RESPONSES)) {
  t.test(`close() starts waiting requests, and waits until they are answered: ${name}`, async (t) => {
    const { app, holdQueue, send } = await startServer(t, { respond })
    const release = await holdQueue()
    const waiting = [await send('a'), await send('b')]
    await app.close()
    release()
    t.same(await Promise.all(waiting.map(({ status }) => status)), [200, 200])
  })
}

t.test('close() outlasts no pluginTimeout, even if a waiting request blocks past it and never answers', async (t) => {
  const respond = () => new Promise(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100))
  let hasRunLaterHook = false
  const { app, handled, holdQueue, send } = await startServer(t, {
    server: { pluginTimeout: 1000 },
    setUp: (app) => app.addHook('preClose', async () => void (hasRunLaterHook = true)),
    respond
  })
  await holdQueue()
  await send('a')
  await app.close()
  t.same([handled, hasRunLaterHook, app.server.listening], [['a'], true, false])
})

for (const hook of ['onRequest', 'preParsing', 'preHandler']) {
  t.test(`a rejection goes through the error handler, with CORS headers from ${hook}`, async (t) => {
    const { app } = await startServer(t, {
      protect: { maxWaitMs: 0 },
      async setUp(app) {
        await app.register(require('@fastify/cors'), { origin: '*', hook })
        app.setErrorHandler((error, _request, reply) => reply.send({ code: error.code }))
      }
    })
    const rejection = (await injectBurst(app, 5)).at(-1)
    t.same([rejection.statusCode, rejection.json()], [503, { code: 'LOOPWATCH_ERR_BUSY' }])
    t.match(rejection.headers, { 'access-control-allow-origin': '*', 'retry-after': /^[1-9]\d*$/ })
  })
}

t.test('rejections skip the hooks if those are what blocks', async (t) => {
  const hookedReplies = []
  const onRequest = (_request, reply, done) => {
    hookedReplies.push(reply)
    spin(15)
    done()
  }
  const { app } = await startServer(t, {
    protect: { maxWaitMs: 0 },
    options: { thresholdMs: 10 },
    route: { onRequest }
  })
  const statuses = Object.groupBy(await injectBurst(app, 12), ({ statusCode }) => statusCode)
  t.ok(statuses[503].length >= 10)
  // A warm-up request may have been rejected too.
  t.equal(hookedReplies.filter(({ statusCode }) => statusCode === 503).length, 3)
})

t.test('a request that another makes with inject() is never rejected', async (t) => {
  const { app } = await startServer(t, {
    protect: { maxWaitMs: 0 },
    setUp: (app) => app.get('/batch', async () => (await injectBurst(app, 10)).map(({ statusCode }) => statusCode))
  })
  t.same(await (await fetch(`${app.listeningOrigin}/batch`)).json(), Array(10).fill(200))
  t.equal((await injectBurst(app, 10)).at(-1).statusCode, 503, 'the same burst without a caller is')
})

for (const [name, setup] of Object.entries({
  'a route with protect: false': { protect: { maxWaitMs: 0 }, route: { config: { loopwatch: { protect: false } } } },
  'a dry run': { protect: { maxWaitMs: 0, dryRun: true } }
})) {
  t.test(`${name} rejects nothing`, async (t) => {
    const { app, getRecords } = await startServer(t, setup)
    t.same(new Set((await injectBurst(app, 10)).map(({ statusCode }) => statusCode)), new Set([200]))
    await app.close()
    if (!setup.protect.dryRun) t.same(getRecords(), [])
    else
      t.match(getRecords()[1].msg, /^Would stop pacing GET \/work \(dry run\) .* [1-9]\d* would have been rejected\.$/)
  })
}

t.test('configure() turns it on, and turning it off starts all that wait', async (t) => {
  const { app, handled, holdQueue, send } = await startServer(t, { protect: false })
  app.loopwatch.configure({ protect: NO_TIMEOUT })
  const release = await holdQueue()
  await waitUntil(() => getPacing(app))
  const { status } = await send('a')
  t.same(handled, [])
  release()
  app.loopwatch.configure({ protect: false })
  t.same([getPacing(app), await status], [undefined, 200])
})

t.test('when the scheduler throws, the failure is logged and all that wait start', async (t) => {
  const { lines, holdQueue, send } = await startServer(t)
  await holdQueue()
  const { status } = await send('a')
  const { endTurn } = Scheduler.prototype
  Scheduler.prototype.endTurn = () => {
    Scheduler.prototype.endTurn = endTurn
    throw new Error('injected failure')
  }
  t.equal(await status, 200)
  t.equal(lines.find(({ level }) => level === 50).err.message, 'injected failure')
})

t.test(
  'jobs that are started in a loop let the event loop turn, keep their order and are never rejected',
  async (t) => {
    const { app } = await startServer(t, { protect: { maxWaitMs: 0 } })
    const order = []
    setImmediate(() => order.push('turn'))
    for (let index = 0; index < 5; index++) {
      await app.loopwatch.run('export', () => {
        spin(30)
        order.push(index)
      })
    }
    t.ok(order.indexOf('turn') >= 0 && order.indexOf('turn') <= 1)
    const results = Array.from({ length: 5 }, (_, index) => app.loopwatch.run('export', () => order.push(5 + index)))
    await Promise.all(results)
    t.same(order.filter(Number.isInteger), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
    await t.rejects(
      app.loopwatch.run('export', () => Promise.reject(new Error('job failed'))),
      /job failed/
    )
  }
)

t.test('over real sockets, the record names the operation and the line that blocks', async (t) => {
  const app = await startApp(t, 'protect/app.js', { options: { protect: NO_TIMEOUT } })
  const body = JSON.stringify({ operationName: 'Export', ms: 60 })
  const request = { method: 'POST', url: '/graphql', headers: { 'content-type': 'application/json' }, body }
  let isRunning = true
  const clients = Array.from({ length: 6 }, async () => {
    while (isRunning) await app.send(request)
  })
  const findRecord = async () =>
    (await app.snapshot()).pacing.find((each) => each.operation === 'Export' && each.origin)
  const record = await waitUntil(findRecord).finally(() => (isRunning = false))
  await Promise.all(clients)
  const line = findMarkedLine(require.resolve('../../fixtures/protect/app'), 'render')
  t.has(record, { method: 'POST', route: '/graphql', origin: { function: 'render', line } })
})

t.test('bad options are refused by name', async (t) => {
  const register = (protect) => Fastify().register(loopwatch, { protect }).ready()
  await t.rejects(register('yes'), /"protect" must be true, false or an object/)
  await t.rejects(register({ share: 50 }), /"protect.share" must be a number from 0.05 to 0.95/)
  await t.rejects(register({ maxWait: 1 }), /Unknown option "protect.maxWait"/)
})
