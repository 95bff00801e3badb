// Needs real servers: .ci/databases starts them, and gives their addresses.

const { setTimeout: sleep } = require('node:timers/promises')
const { MongoClient } = require('mongodb')
const { default: postgres } = require('postgres')
const t = require('tap')
const { waitUntil } = require('../support/app')
const { createPoolApp, createSimulatedRegistry } = require('./pool-app')
const testPoolContract = require('./pool-contract')
const urls = require('./server-urls')
const { createWatchedApp, repeatConcurrently } = require('./watched-app')

const ignore = () => {}
const createApp = (t, routes) => createWatchedApp(t, undefined, undefined, routes)

function createSql(t, options, url = urls.postgres) {
  const sql = postgres(url, options)
  t.teardown(() => sql.end({ timeout: 0 }))
  return sql
}

testPoolContract(t, 'postgres.js', urls, 'postgres.js', 'auto:postgres.js')
testPoolContract(t, 'postgres.js with reserve()', urls, 'postgres.js with reserve()', 'auto:postgres.js')
testPoolContract(t, 'mysql2', urls, 'mysql2', 'auto:mysql2')

for (const library of ['postgres.js', 'postgres.js with reserve()']) {
  t.test(`${library}: leases that queue on a cold pool`, async (t) => {
    const pool = await createPoolApp(t, library, urls, 2)
    const holders = repeatConcurrently(2, () => pool.get('/hold'))
    const waiter = pool.get('/hold-other')
    t.match(await pool.waitForFinding('pool-starvation'), {
      routes: [{ route: '/hold', share: 1 }],
      pool: { limit: 2, used: 2, waiting: 1 }
    })
    await holders
    await pool.get('/release')
    await waiter
    await t.resolves(pool.waitForCounts(1, 0))
  })

  t.test(`${library}: a burst of every kind of call leaves no checkout open`, async (t) => {
    const pool = await createPoolApp(t, library, urls, 3)
    const routes = ['/borrow', '/query', '/fan-out', '/failing-query', '/borrow']
    await repeatConcurrently(20, async (_, client) => {
      for (let round = 0; round < 10; round++) await pool.get(routes[(client + round) % routes.length])
    })
    t.match(await pool.waitForCounts(0, 0), { peakUsed: 3, idle: 3 })
  })
}

t.test('postgres.js: a query that is pipelined behind slow queries starves', async (t) => {
  const sql = createSql(t, { max: 2 })
  const { get, waitForCounts, waitForFinding } = await createApp(t, {
    '/report': () => sql`select pg_sleep(${20})`.catch(ignore),
    '/status': () => sql`select 1`.catch(ignore)
  })
  repeatConcurrently(2, () => get('/report'))
  await waitForCounts(2, 0)
  get('/status')
  t.match(await waitForFinding('pool-starvation'), {
    routes: [{ route: '/report', share: 1 }],
    pool: { limit: 2, used: 2 }
  })
})

t.test('postgres.js: holders on another server with the same database name are not blamed', async (t) => {
  const primary = createSql(t, { max: 2 })
  // To the events, a socket with another host name is another server.
  const replica = createSql(t, { max: 5 }, urls.postgres.replace('127.0.0.1', 'localhost'))
  const { get, waitForFinding } = await createApp(t, {
    '/primary': async () => void (await primary.reserve()),
    '/replica': async () => void (await replica.reserve()),
    '/waiter': () => primary`select 1`.catch(ignore)
  })
  for (const url of ['/replica', '/primary', '/primary']) await get(url)
  get('/waiter')
  t.same((await waitForFinding('pool-starvation')).routes, [{ method: 'GET', route: '/primary', share: 1 }])
})

t.test('postgres.js: LISTEN, a lock held since startup and a lease in use are no leak', async (t) => {
  const sql = createSql(t, { max: 5 })
  let worker
  const routes = {
    '/listen': async () => void (await sql.listen('events', ignore)),
    '/listen-reserved': async () => void (await (await sql.reserve())`listen events`),
    '/worker': async () => void (worker = await sql.reserve()),
    '/leak': async () => void (await (await sql.reserve())`select 1`)
  }
  const { get } = await createApp(t, routes)
  const registry = createSimulatedRegistry(t)
  await (await sql.reserve())`select pg_advisory_lock(1)`
  for (const url of Object.keys(routes)) await get(url)
  for (let round = 0; round < 4; round++) {
    await worker`select 1`
    registry.advanceSeconds(20)
  }
  t.equal(registry.getCounts().used, 4)
  t.same(
    registry.findings.map(({ kind, request }) => [kind, request.route]),
    [['pool-leak', '/leak']]
  )
})

t.test('postgres.js: a wait for a connection to open is no starvation', async (t) => {
  const { hostname, port } = new URL(urls.postgres)
  const gate = Promise.withResolvers()
  let connectCount = 0
  async function socket() {
    if (connectCount++ > 0) await gate.promise
    const connection = require('node:net').connect(port, hostname)
    await require('node:events').once(connection, 'connect')
    return connection
  }
  const sql = createSql(t, { max: 2, socket, fetch_types: false })
  const { get, waitForCounts } = await createApp(t, { '/': async () => void (await sql.reserve()) })
  const registry = createSimulatedRegistry(t)
  await get('/')
  const waiter = get('/')
  await waitForCounts(1, 1)
  registry.advanceSeconds(5)
  gate.resolve()
  await waiter
  registry.advanceSeconds(1)
  t.same([registry.findings, registry.getCounts().wait.maxMs], [[], 5000])
})

t.test('postgres.js: watchPool() refuses a second instance for the same database', async (t) => {
  const { app } = await createWatchedApp(t, createSql(t))
  t.throws(() => app.loopwatch.watchPool(createSql(t)), { message: /indistinguishable from those of "postgres.js"/ })
})

t.test("mysql2: a request's parallel slow queries are no self-deadlock", async (t) => {
  const pool = require('mysql2/promise').createPool({ uri: urls.mysql, connectionLimit: 1 })
  t.teardown(() => pool.end())
  const lockHolder = await require('mysql2/promise').createConnection(urls.mysql)
  await lockHolder.query("select get_lock('pools', 0)")
  const { get, waitForCounts, waitForFinding, getPoolFindings } = await createApp(t, {
    '/': () =>
      Promise.all([pool.query("select get_lock('pools', 60)"), waitForCounts(1, 0).then(() => pool.query('select 1'))])
  })
  const request = get('/')
  t.match(await waitForFinding('pool-starvation'), { routes: [{ route: '/' }] })
  await lockHolder.end()
  await request
  t.notOk(getPoolFindings().some(({ deadlock }) => deadlock))
})

for (const watchOptions of [undefined, { name: 'cache' }]) {
  t.test(`redis: a wait is reported once, ${watchOptions ? 'with' : 'without'} watchPool()`, async (t) => {
    const pool = await createPoolApp(t, 'redis', urls, 2, watchOptions)
    await pool.get('/hold')
    await pool.get('/hold-other')
    const waiter = pool.get('/query')
    await waitUntil(() => pool.db.pool.tasksQueueLength === 1)
    // The wait must exceed 100 ms of unblocked time.
    for (let count = 0; count < 15; count++) await sleep(10)
    await pool.get('/release')
    await waiter
    await pool.app.close()
    const [finding] = pool.getPoolFindings()
    t.same(finding.routes.map(({ route, share }) => [route, share]).sort(), [
      ['/hold', 0.5],
      ['/hold-other', 0.5]
    ])
    t.match(finding.pool, { limit: 2, used: 2 })
    t.same(new Set(pool.getPoolFindings().map((each) => each.pool.name)), new Set([watchOptions?.name ?? 'auto:redis']))
  })
}

/** `/slow` holds a connection until `abortSlow()`, and `/abortable` waits for one until `abortWaiter()`. */
async function createMongoApp(t, clientOptions, watchOptions) {
  const client = await new MongoClient(urls.mongodb, clientOptions).connect()
  const documents = client.db('pools').collection('documents')
  await documents.updateOne({ _id: 1 }, { $set: { text: 'SECRET' } }, { upsert: true })
  const [slow, waiter] = [new AbortController(), new AbortController()]
  const findSlowly = async () => await documents.findOne({ $where: 'sleep(50000) || true' }, { signal: slow.signal })
  const watched = await createWatchedApp(t, client, watchOptions, {
    '/slow': () => findSlowly().catch(ignore),
    '/fast': () => documents.findOne({ _id: 1 }),
    '/abortable': () => documents.findOne({ _id: 1 }, { signal: waiter.signal }).catch(ignore)
  })
  t.teardown(() => client.close())
  return { ...watched, abortSlow: () => slow.abort(), abortWaiter: () => waiter.abort() }
}

t.test('mongodb: starvation and a leak name the slow route', async (t) => {
  const mongo = await createMongoApp(t, { maxPoolSize: 2 }, { leakMs: 200 })
  const holders = repeatConcurrently(2, () => mongo.get('/slow'))
  await mongo.waitForCounts(2, 0)
  const waiter = mongo.get('/fast')
  t.match(await mongo.waitForFinding('pool-starvation'), {
    routes: [{ route: '/slow', share: 1 }],
    pool: { name: 'mongodb', limit: 2, used: 2, waiting: 1 }
  })
  t.match(await mongo.waitForFinding('pool-leak'), { request: { route: '/slow' }, origin: { function: 'findSlowly' } })
  mongo.abortSlow()
  await Promise.all([holders, waiter])
  t.ok((await mongo.waitForCounts(0, 0)).idle >= 1)
  t.notMatch(JSON.stringify(mongo.logs), /SECRET|127\.0\.0\.1|is not affected/)
})

t.test('mongodb: a waiter that times out stops waiting', async (t) => {
  const mongo = await createMongoApp(t, { maxPoolSize: 1, waitQueueTimeoutMS: 1000 })
  mongo.get('/slow')
  await mongo.waitForCounts(1, 0)
  t.match((await mongo.get('/fast')).json(), { message: /Timed out while checking out/ })
  t.match(mongo.getCounts(), { used: 1, waiting: 0 })
  mongo.abortSlow()
})

t.test('mongodb: an aborted waiter is removed by the next checkout', async (t) => {
  const mongo = await createMongoApp(t, { maxPoolSize: 1 })
  const holder = mongo.get('/slow')
  await mongo.waitForCounts(1, 0)
  const waiter = mongo.get('/abortable')
  await mongo.waitForFinding('pool-starvation')
  mongo.abortWaiter()
  await waiter
  mongo.abortSlow()
  await holder
  await mongo.get('/fast')
  await t.resolves(mongo.waitForCounts(0, 0))
})

t.test('mongodb: a burst leaves no checkout open', async (t) => {
  const { get, waitForCounts } = await createMongoApp(t, { maxPoolSize: 5, minPoolSize: 3 })
  await repeatConcurrently(200, () => get('/fast'))
  t.ok((await waitForCounts(0, 0)).peakUsed <= 5)
})
