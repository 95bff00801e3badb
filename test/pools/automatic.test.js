// Pools that are found through diagnostics channels. automatic.check.js covers those that need a real database.

const { hasSubscribers } = require('node:diagnostics_channel')
const { once } = require('node:events')
const http = require('node:http')
const net = require('node:net')
const { setTimeout: sleep } = require('node:timers/promises')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const t = require('tap')
const undici = require('undici')
const libraries = require('../../fixtures/pools/libraries')
const { startServers } = require('../../fixtures/pools/servers')
const { waitUntil } = require('../support/app')
const { createPoolApp, createSimulatedRegistry } = require('./pool-app')
const testPoolContract = require('./pool-contract')
const { createWatchedApp, repeatConcurrently, subscribeToFindings } = require('./watched-app')

const CHANNELS = [
  'postgres:pool',
  'tracing:postgres:query:start',
  'http.client.request.created',
  'undici:request:create',
  'tracing:mysql2:pool:connect:start',
  'tracing:mssql:pool:acquire:start',
  'node-redis:pool:connection-wait'
]

const ignore = () => {}
const createApp = (t, routes) => createWatchedApp(t, undefined, undefined, routes)
const getResponse = async (url, agent) => (await once(http.get(url, { agent }).on('error', ignore), 'response'))[0]

function createAgent(t, options) {
  const agent = new http.Agent({ keepAlive: true, ...options })
  t.teardown(() => agent.destroy())
  return agent
}

t.test('the channels are subscribed only while an enabled app is open', async (t) => {
  const getSubscribed = () => CHANNELS.filter((name) => hasSubscribers(name))
  const disabled = await Fastify().register(loopwatch, { enabled: false })
  t.teardown(() => disabled.close())
  t.same(getSubscribed(), [])
  const [first, second] = [await createApp(t), await createApp(t)]
  await first.app.close()
  t.same(getSubscribed(), CHANNELS)
  await second.app.close()
  t.same(getSubscribed(), [])
})

t.test('with servers', async (t) => {
  const urls = await startServers(t, 'mysql', 'mssql', 'http')

  await testPoolContract(t, 'http.Agent', urls, 'http.Agent', 'auto:http.Agent')
  await testPoolContract(t, 'http.Agent with a total limit', urls, 'http.Agent', 'auto:http.Agent')
  await testPoolContract(t, 'undici Pool', urls, 'undici', 'auto:undici')
  await testPoolContract(t, 'undici Agent', urls, 'undici', 'auto:undici')
  await testPoolContract(t, 'mysql2', urls, 'mysql2', 'auto:mysql2')
  await testPoolContract(t, 'mysql2 with callbacks', urls, 'callbacks', 'auto:mysql2')
  await testPoolContract(t, 'mssql', urls, 'mssql', 'auto:mssql')

  const CLIENTS = {
    'fetch() with a limited dispatcher'(t) {
      const dispatcher = new undici.Agent({ connections: 1 })
      t.teardown(() => dispatcher.destroy())
      return (path) => fetch(urls.http + path, { dispatcher })
    },
    'an undici Pool without an origin in its requests'(t) {
      const pool = new undici.Pool(urls.http, { connections: 1 })
      t.teardown(() => pool.destroy())
      return (path) => pool.request({ path, method: 'GET' })
    },
    'an undici Client'(t) {
      const client = new undici.Client(urls.http)
      t.teardown(() => client.destroy())
      return (path) => client.request({ path, method: 'GET' })
    }
  }
  for (const [title, createClient] of Object.entries(CLIENTS)) {
    await t.test(`${title} starves`, async (t) => {
      const send = createClient(t)
      const routes = { '/holder': () => send('/silent').catch(ignore), '/waiter': () => send('/').catch(ignore) }
      const { get, waitForCounts, waitForFinding } = await createApp(t, routes)
      get('/holder')
      await waitForCounts(1, 0)
      get('/waiter')
      t.match(await waitForFinding('pool-starvation'), {
        routes: [{ route: '/holder', share: 1 }],
        pool: { name: 'auto:undici', limit: 1, used: 1, waiting: 1 },
        advice: /raise the limit/
      })
    })
  }

  await t.test('a request that is aborted in the queue of an undici pool stops waiting', async (t) => {
    const pool = new undici.Pool(urls.http, { connections: 1 })
    t.teardown(() => pool.destroy())
    const { waitForCounts } = await createApp(t)
    const controller = new AbortController()
    for (const signal of [undefined, controller.signal])
      pool.request({ path: '/silent', method: 'GET', signal }).catch(ignore)
    await waitForCounts(1, 1)
    controller.abort()
    await t.resolves(waitForCounts(1, 0))
  })

  await t.test('a slow connect beside a long stream is no starvation, and no input to the pool alert', async (t) => {
    const gate = Promise.withResolvers()
    let connectCount = 0
    async function connect({ port }, callback) {
      if (connectCount++ > 0) await gate.promise
      const socket = net.connect(port, '127.0.0.1', () => callback(null, socket))
    }
    const pool = new undici.Pool(urls.http, { connect })
    t.teardown(() => pool.destroy())
    const { get, waitForCounts } = await createApp(t, { '/': () => pool.request({ path: '/silent', method: 'GET' }) })
    const registry = createSimulatedRegistry(t)
    get('/')
    await waitForCounts(1, 0)
    get('/')
    await waitForCounts(1, 1)
    registry.advanceSeconds(5)
    gate.resolve()
    await waitForCounts(2, 0)
    registry.advanceSeconds(1)
    t.same([registry.findings, registry.getCounts().wait.maxMs], [[], 5000])
  })

  await t.test('streams and long polls are no leak, and an unread body is one', async (t) => {
    const agent = createAgent(t, { maxSockets: 5 })
    const dispatcher = new undici.Agent()
    t.teardown(() => dispatcher.destroy())
    const request = (path) => undici.request(urls.http + path, { dispatcher })
    const responses = []
    const routes = {
      '/agent-stream': async () => void (await getResponse(`${urls.http}/endless`, agent)).on('error', ignore).resume(),
      '/agent-poll': () => void getResponse(`${urls.http}/silent`, agent).catch(ignore),
      '/agent-unread': async () =>
        void responses.push((await getResponse(`${urls.http}/large`, agent)).on('error', ignore)),
      '/undici-stream': async () => void (await request('/endless')).body.on('error', ignore).resume(),
      '/undici-poll': () => void request('/silent').catch(ignore),
      '/undici-unread': async () => void responses.push((await request('/large')).body.on('error', ignore))
    }
    const { app, get } = await createApp(t, routes)
    const registry = createSimulatedRegistry(t)
    for (const url of Object.keys(routes)) await get(url)
    responses.push((await getResponse(`${urls.http}/endless`, agent)).on('error', ignore))
    await waitUntil(() => app.loopwatch.snapshot().pools.every(({ waiting }) => waiting === 0))
    t.same(
      app.loopwatch.snapshot().pools.map(({ used }) => used),
      [4, 3]
    )
    await waitUntil(() => registry.advanceSeconds(40) ?? registry.findings.length >= 2)
    t.same(new Set(registry.findings.map(({ request }) => request.route)), new Set(['/agent-unread', '/undici-unread']))
  })

  await t.test('background work may queue', async (t) => {
    const agent = createAgent(t, { maxSockets: 1 })
    const { app, waitForCounts } = await createApp(t)
    const registry = createSimulatedRegistry(t)
    const send = () => getResponse(`${urls.http}/silent`, agent).catch(ignore)
    send()
    app.loopwatch.run('batch', () => repeatConcurrently(2, send))
    await waitForCounts(1, 2)
    registry.advanceSeconds(60)
    t.same([registry.findings, registry.getCounts().waiting], [[], 2])
  })

  await t.test('agents share one automatic pool, but not their holders', async (t) => {
    const agents = Array.from({ length: 30 }, () => createAgent(t, { maxSockets: 1 }))
    const send = (agent) =>
      getResponse(`${urls.http}/endless`, agent).then((response) => void response.on('error', ignore))
    const { app, get, waitForFinding } = await createApp(t, {
      '/others': () => Promise.all(agents.slice(1).map(send)),
      '/holder': () => send(agents[0]),
      '/unlimited': () => send(createAgent(t))
    })
    for (const url of ['/others', '/unlimited', '/holder']) await get(url)
    t.match(app.loopwatch.snapshot().pools, { length: 1, 0: { limit: 30, used: 30 } })
    get('/holder')
    const { routes, pool } = await waitForFinding('pool-starvation')
    t.same([routes, pool.limit, pool.used], [[{ method: 'GET', route: '/holder', share: 1 }], 1, 1])
  })

  await t.test('with two apps, a finding is published once and both receive it', async (t) => {
    const published = subscribeToFindings(t)
    const other = await createApp(t)
    const pool = await createPoolApp(t, 'http.Agent', urls, 1)
    await pool.get('/hold')
    const waiter = pool.get('/query')
    const finding = await other.waitForFinding('pool-starvation')
    t.match([pool.getCounts(), other.getCounts()], [{ used: 1 }, { used: 1 }])
    t.same(pool.getPoolFindings()[0], finding)
    t.equal(published.filter(({ pool, durationMs }) => pool && durationMs === finding.durationMs).length, 1)
    await pool.get('/release')
    await waiter
  })

  for (const library of ['http.Agent', 'undici Pool', 'mysql2', 'mssql']) {
    await t.test(`${library}: watchPool() takes over a pool that is already in use`, async (t) => {
      const pool = await createPoolApp(t, library, urls, 1)
      await pool.get('/query')
      pool.app.loopwatch.watchPool(pool.db.pool, { name: 'db', waitMs: 20 })
      await pool.get('/hold')
      const waiter = pool.get('/query')
      t.equal((await pool.waitForFinding('pool-starvation')).pool.name, 'db')
      t.match(pool.app.loopwatch.snapshot().pools, [
        { used: 1, waiting: 1 },
        { used: 0, waiting: 0 }
      ])
      await pool.get('/release')
      await waiter
    })

    await t.test(`${library}: a wait that has ended is reported with the counts of the full pool`, async (t) => {
      const pool = await createPoolApp(t, library, urls, 1, { waitMs: 1 })
      await pool.get('/hold')
      const waiter = pool.get('/query')
      const { durationMs } = await pool.waitForFinding('pool-starvation')
      await sleep(5)
      await pool.get('/release')
      await waiter
      await pool.app.close()
      t.ok(pool.getPoolFindings().at(-1).durationMs > durationMs)
      t.match(pool.getPoolFindings().at(-1).pool, { limit: 1, used: 1, idle: 0, waiting: 1 })
    })
  }

  await t.test('mysql2: a burst on a cold pool starves, and no listener outlives the app', async (t) => {
    const pool = await createPoolApp(t, 'mysql2', urls, 2)
    const requests = repeatConcurrently(3, () => pool.get('/hold'))
    t.match(await pool.waitForFinding('pool-starvation'), {
      routes: [{ route: '/hold' }],
      pool: { limit: 2, waiting: 1 }
    })
    await pool.get('/release')
    await requests
    await pool.app.close()
    t.same(pool.db.pool.pool.eventNames(), [])
  })

  await t.test('mssql: a pool that connected before the plugin was registered starves', async (t) => {
    const db = await libraries.mssql(urls, 1)
    const { get, waitForCounts } = await createApp(t, {
      '/hold': async () => void (release = await db.acquire()),
      '/': db.runQuery
    })
    const registry = createSimulatedRegistry(t)
    let release
    await get('/hold')
    const waiter = get('/')
    await waitForCounts(1, 1)
    registry.advanceSeconds(2)
    t.match(registry.findings, [{ routes: [{ route: '/hold' }], pool: { name: 'auto:mssql', limit: 1 } }])
    await release()
    await waiter
    await db.close()
  })
})
