const { once } = require('node:events')
const http = require('node:http')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { createPool } = require('generic-pool')
const Piscina = require('piscina')
const t = require('tap')
const undici = require('undici')
const { runExample } = require('../../fixtures/doc-example')
const { requireInternal } = require('../support/package')
const { getApp } = requireInternal('fastify/plugin')
const libraries = require('../../fixtures/pools/libraries')
const { startServers } = require('../../fixtures/pools/servers')
const { spin } = require('../../fixtures/spin')
const { FIXTURES, waitUntil } = require('../support/app')
const { runNode } = require('../support/run')
const { createWatchedApp, repeatConcurrently, subscribeToFindings } = require('./watched-app')

const createSessionPool = (options, create = async () => ({})) =>
  createPool({ create, destroy: async () => {} }, options)

t.test('bad input gets a coded error that names the cause', async (t) => {
  const { app } = await createWatchedApp(t)
  const { watchPool } = app.loopwatch
  const accepted = /pg, postgres.js, mysql, .* piscina, undici, http.Agent, an adapter/
  const pg = require('pg')
  for (const pool of [
    undefined,
    null,
    7,
    'postgres://me:SECRET@db',
    { password: 'SECRET' },
    new pg.Client(),
    () => {}
  ]) {
    const error = t.throws(() => watchPool(pool), { code: 'LOOPWATCH_ERR_UNKNOWN_POOL', message: accepted })
    t.notMatch(error.message, /SECRET/)
  }
  const pool = createSessionPool({ max: 1 })
  for (const options of [null, { name: '' }, { waitMs: '5' }, { leakMs: 0 }, { waitMs: Number.NaN }])
    t.throws(() => watchPool(pool, options), { code: 'LOOPWATCH_ERR_INVALID_OPTION' })
  t.throws(() => watchPool(pool, { leak: 1 }), { code: 'LOOPWATCH_ERR_UNKNOWN_OPTION' })

  const assertRefused = (message, ...args) =>
    t.throws(() => watchPool(...args), { code: 'LOOPWATCH_ERR_CANNOT_WATCH_POOL', message })
  assertRefused(/"limit", but returned undefined/, { counts: () => ({}), observe() {} })
  assertRefused(/has no pool/, require('knex')({ client: 'pg' }))
  assertRefused(/pass that one/, require('knex')({ client: 'pg', connectionPool: new pg.Pool() }))
  t.same(app.loopwatch.snapshot().pools, [])
  watchPool(pool)
  assertRefused(/already watched, as "generic-pool"/, pool)
  assertRefused(/already named/, createSessionPool(), { name: 'generic-pool' })
  assertRefused(/is reserved/, createSessionPool(), { name: 'auto:undici' })
  for (let count = 1; count < 100; count++) watchPool(createSessionPool())
  t.equal(app.loopwatch.snapshot().pools[1].name, 'generic-pool-2')
  assertRefused(/100 pools/, createSessionPool())
})

t.test('piscina', async (t) => {
  const piscina = new Piscina({ filename: join(FIXTURES, 'pools/piscina-task.js'), maxThreads: 2, execArgv: [] })
  t.teardown(() => piscina.destroy())
  const gate = new Int32Array(new SharedArrayBuffer(4))
  const { get, waitForFinding, waitForCounts } = await createWatchedApp(
    t,
    piscina,
    { name: 'workers', leakMs: 50 },
    {
      '/render': () => repeatConcurrently(2, () => piscina.run(gate)),
      '/resize': () => piscina.run(gate)
    }
  )
  const renders = get('/render')
  await waitForCounts(2, 0)
  const resize = get('/resize')
  t.match(await waitForFinding('pool-starvation'), {
    routes: [{ route: '/render', share: 1 }],
    pool: { name: 'workers', limit: 2, used: 2, waiting: 1 }
  })
  t.match(await waitForFinding('pool-leak'), { origin: { file: __filename }, advice: /timeout/ })
  Atomics.store(gate, 0, 1)
  Atomics.notify(gate, 0)
  t.same([(await renders).json(), (await resize).body], [['done', 'done'], 'done'])
  await waitForCounts(0, 0)
})

t.test('piscina with a custom task queue is refused', async (t) => {
  const taskQueue = { size: 0, shift: () => null, remove() {}, push() {} }
  const piscina = new Piscina({ taskQueue, minThreads: 0, maxThreads: 1, execArgv: [] })
  t.teardown(() => piscina.destroy())
  await t.rejects(createWatchedApp(t, piscina), { code: 'LOOPWATCH_ERR_CANNOT_WATCH_POOL', message: /taskQueue/ })
})

t.test("the manual's custom adapter watches p-queue", async (t) => {
  const queue = new (require('p-queue').default)({ concurrency: 1 })
  const gate = Promise.withResolvers()
  const routes = { '/render': () => queue.add(() => gate.promise), '/resize': () => queue.add(() => 'resized') }
  const { app, get, waitForFinding, waitForCounts } = await createWatchedApp(t, undefined, {}, routes)
  await runExample('pools.md', 'Custom adapters', { app, queue })
  const responses = [get('/render')]
  await waitForCounts(1, 0)
  responses.push(get('/resize'))
  t.match(await waitForFinding('pool-starvation'), {
    routes: [{ route: '/render' }],
    pool: { name: 'renders', used: 1 }
  })
  gate.resolve('rendered')
  t.same(
    (await Promise.all(responses)).map(({ body }) => body),
    ['rendered', 'resized']
  )
  await waitForCounts(0, 0)
})

t.test('two apps that watch one pool publish each finding once', async (t) => {
  const pool = createSessionPool({ max: 1 })
  const published = subscribeToFindings(t)
  const routes = { '/leak': () => pool.acquire() }
  const apps = [
    await createWatchedApp(t, pool, { leakMs: 20 }, routes),
    await createWatchedApp(t, pool, { leakMs: 20 })
  ]
  await apps[0].get('/leak')
  for (const { waitForFinding } of apps) await waitForFinding('pool-leak')
  t.equal(published.filter(({ kind }) => kind === 'pool-leak').length, 1)
})

t.test('an adapter that breaks later does not reach the app', async (t) => {
  let readCounts = () => ({ limit: 2, idle: 1 })
  const watched = await createWatchedApp(t, { counts: () => readCounts(), observe() {} }, { name: 'odd' })
  readCounts = () => {
    throw new Error('gone')
  }
  t.match([watched.getCounts(), watched.getCounts()], [{ limit: 2 }, { limit: 2 }])
  t.same(
    watched.logs.filter(({ err }) => err).map(({ msg }) => msg),
    ['The adapter of pool "odd" failed. The app is not affected.']
  )
})

t.test('waits that no holder caused are not starvation', async (t) => {
  await t.test('connections that are slow to open', async (t) => {
    const pool = createSessionPool({ max: 2 }, () => sleep(300, {}))
    const { app, get, getFindings, getCounts } = await createWatchedApp(
      t,
      pool,
      {},
      { '/': () => pool.use(async () => {}) }
    )
    await repeatConcurrently(6, () => get('/'))
    t.ok(getCounts().wait.maxMs > 100, 'the figures show the wait')
    await app.close()
    t.same(getFindings('pool-starvation'), [])
  })

  await t.test('a block of the loop', async (t) => {
    const pool = createSessionPool({ max: 1 })
    const { app, getFindings, get, waitForCounts } = await createWatchedApp(
      t,
      pool,
      { waitMs: 400, leakMs: 400 },
      {
        '/': async () => {
          const session = await pool.acquire()
          const second = pool.use(async () => {})
          spin(800)
          await sleep(20)
          await Promise.all([pool.release(session), second])
        }
      }
    )
    await get('/')
    await waitForCounts(0, 0)
    await app.close()
    t.same([...getFindings('pool-starvation'), ...getFindings('pool-leak')], [])
  })
})

t.test('a request that asks for many at once waits, but is no self-deadlock', async (t) => {
  const pool = createSessionPool({ max: 2 })
  const { get, waitForFinding, getFindings } = await createWatchedApp(
    t,
    pool,
    {},
    { '/': () => repeatConcurrently(6, () => pool.use(() => sleep(150))) }
  )
  await get('/')
  t.match(await waitForFinding('pool-starvation'), { routes: [{ route: '/', share: 1 }] })
  t.notOk(getFindings('pool-starvation').some(({ deadlock }) => deadlock))
})

t.test('a wait that ends in a timeout keeps its error, and is reported', async (t) => {
  const pool = createSessionPool({ max: 1, acquireTimeoutMillis: 400 })
  const { get, waitForFinding, waitForCounts } = await createWatchedApp(
    t,
    pool,
    {},
    { '/': () => pool.use(() => pool.use(async () => {})) }
  )
  t.match((await get('/')).json(), { statusCode: 500, message: 'ResourceRequest timed out' })
  t.match(await waitForFinding('pool-starvation'), { deadlock: true, request: { route: '/' } })
  await waitForCounts(0, 0)
})

t.test('connections that were taken before the watch count as used', async (t) => {
  const pool = createSessionPool({ max: 2 })
  const early = await pool.acquire()
  const { get, waitForFinding, waitForCounts } = await createWatchedApp(t, pool, {}, { '/keep': () => pool.acquire() })
  await t.resolves(waitForCounts(1, 0))
  get('/keep')
  get('/keep')
  t.match(await waitForFinding('pool-starvation'), { pool: { limit: 2, used: 2, waiting: 1 } })
  await pool.release(early)
  await waitForCounts(2, 0)
})

t.test('a leak on a rare path of a busy route has its line, and is listed before leakMs', async (t) => {
  const pool = createSessionPool({ max: 2 })
  const acquireRarely = () => pool.acquire()
  const { app, get } = await createWatchedApp(
    t,
    pool,
    {},
    {
      '/': async ({ query }) => {
        if (query.rare) await acquireRarely()
        else await pool.release(await pool.acquire())
      }
    }
  )
  await repeatConcurrently(100, () => get('/'))
  t.same(getApp(app).pools.unreturned(), [])
  await get('/?rare=1')
  const [{ owner, finding }, ...others] = getApp(app).pools.unreturned()
  t.same(others, [])
  t.match(finding, {
    kind: 'pool-leak',
    request: { id: owner.requestId, route: '/' },
    origin: { function: 'acquireRarely' }
  })
})

t.test('a pool may hold primitive values', async (t) => {
  let token = 0
  const pool = createSessionPool({ max: 2 }, async () => token++)
  const { getCounts } = await createWatchedApp(t, pool)
  const tokens = await repeatConcurrently(2, () => pool.acquire())
  t.equal(getCounts().used, 2)
  await Promise.all([pool.release(tokens[0]), pool.destroy(tokens[1])])
  await t.rejects(pool.release(tokens[0]), /not currently part of this pool/)
  t.match(getCounts(), { used: 0, idle: 1 })
})

t.test('closing the app restores the pool', async (t) => {
  const pool = createSessionPool({ max: 1 })
  const { acquire, release } = pool
  const { app } = await createWatchedApp(t, pool)
  const session = await pool.acquire()
  await app.close()
  t.same([pool.acquire === acquire, pool.release === release], [true, true])
  await pool.release(session)
  t.equal(pool.available, 1)
})

t.test('with servers', async (t) => {
  const urls = await startServers(t, 'mysql', 'http')

  for (const library of ['mysql2', 'knex on mysql2', 'undici Pool', 'http.Agent']) {
    await t.test(`${library}: a query in flight is not an outer connection`, async (t) => {
      const db = libraries[library](urls, 1)
      t.teardown(db.close)
      // Each of these asks again while another's query has the connection.
      const handler = () =>
        repeatConcurrently(40, async () => {
          for (let count = 0; count < 10; count++) await db.runQuery()
        })
      const { app, get, getFindings, getCounts } = await createWatchedApp(t, db.pool, { waitMs: 1 }, { '/': handler })
      await get('/')
      t.equal(getCounts().peakUsed, 1)
      await app.close()
      t.ok(getFindings('pool-starvation').length > 0)
      t.notOk(getFindings('pool-starvation').some(({ deadlock }) => deadlock))
    })
  }

  await t.test('a knex query that bypasses its transaction is a self-deadlock, and a nested one is not', async (t) => {
    const log = { warn() {} }
    const knex = require('knex')({ client: 'mysql2', connection: { uri: urls.mysql }, pool: { max: 1, min: 0 }, log })
    t.teardown(() => knex.destroy())
    const transfer = () =>
      knex.transaction(async () => Promise.race([knex.raw('select 1'), waitForFinding('pool-starvation')]))
    const { get, waitForFinding, getFindings, waitForCounts } = await createWatchedApp(
      t,
      knex,
      {},
      {
        '/nested': () => knex.transaction((outer) => outer.transaction(() => sleep(200))),
        '/bypasses': transfer
      }
    )
    await get('/nested')
    await waitForCounts(0, 0)
    t.same(getFindings('pool-starvation'), [])
    await get('/bypasses')
    t.match(getFindings('pool-starvation')[0], {
      deadlock: true,
      request: { route: '/bypasses' },
      origin: { file: __filename }
    })
    await waitForCounts(0, 0)
  })

  await t.test('ending a mysql2 pool ends its holds', async (t) => {
    const db = libraries.mysql2(urls, 2)
    const { getCounts } = await createWatchedApp(t, db.pool)
    await db.acquire()
    t.equal(getCounts().used, 1)
    await db.close()
    t.equal(getCounts().used, 0)
  })

  await t.test("an agent's origins have their own limits and their own holders", async (t) => {
    const { http: other } = await startServers(t, 'http')
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 })
    t.teardown(() => agent.destroy())
    const call = (url) => () => once(http.get(`${url}/endless`, { agent }), 'response').then(() => {})
    const routes = { '/first': call(urls.http), '/other': call(other), '/waiter': call(other) }
    const { get, waitForFinding } = await createWatchedApp(t, agent, {}, routes)
    await Promise.all([get('/first'), get('/other')])
    get('/waiter')
    const { routes: holders, pool } = await waitForFinding('pool-starvation')
    t.same(holders, [{ method: 'GET', route: '/other', share: 1 }])
    t.match(pool, { limit: 1, used: 1, waiting: 1 })
  })

  await t.test("fetch through Node's own undici, and a handler with private fields", async (t) => {
    await (await fetch(urls.http)).text()
    const BuiltInAgent = Object.getOwnPropertySymbols(globalThis)
      .filter(({ description }) => description?.startsWith('undici.globalDispatcher'))
      .map((symbol) => globalThis[symbol].constructor)
      .find(({ name }) => name === 'Agent')
    const dispatcher = new BuiltInAgent({ connections: 1 })
    t.teardown(() => dispatcher.destroy())
    const responses = []
    const call = async () => responses.push(await fetch(`${urls.http}/endless`, { dispatcher }))
    const { app, get, waitForFinding } = await createWatchedApp(t, dispatcher, {}, { '/': call })
    await get('/')
    get('/')
    t.match(await waitForFinding('pool-starvation'), { routes: [{ route: '/', share: 1 }], pool: { limit: 1 } })

    const client = new undici.Client(urls.http)
    t.teardown(() => client.close())
    app.loopwatch.watchPool(client)
    const body = await new Promise((resolve) => {
      class Handler {
        #body = ''
        onRequestStart() {}
        onResponseStart() {}
        onResponseError() {}
        onResponseData(_controller, chunk) {
          this.#body += chunk
        }
        onResponseEnd() {
          resolve(this.#body)
        }
      }
      client.dispatch({ path: '/', method: 'GET' }, Object.freeze(new Handler()))
    })
    t.equal(body, 'ok')
    t.match(await waitUntil(() => app.loopwatch.snapshot().pools.find(({ idle }) => idle === 1)), { limit: 1, used: 0 })
  })

  await t.test('a rejection that the app does not handle still ends the process', async (t) => {
    const script = `
      const app = require('fastify')()
      app.register(require('fastify-loopwatch')).ready(() => {
        const pool = new (require('pg').Pool)()
        app.loopwatch.watchPool(pool)
        pool.end()
        pool.connect()
      })`
    t.match(await runNode(['-e', script], { cwd: FIXTURES }), {
      code: 1,
      stderr: /Cannot use a pool after calling end/
    })
  })
})
