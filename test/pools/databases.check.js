// Needs real servers: .ci/databases starts them, and gives their addresses.

const { promisify } = require('node:util')
const mysql1 = require('mysql')
const mysql2 = require('mysql2/promise')
const pg = require('pg')
const t = require('tap')
const urls = require('./server-urls')
const testPoolContract = require('./pool-contract')
const { createWatchedApp } = require('./watched-app')

const { postgres, mysql } = urls

testPoolContract(t, 'pg', urls)
testPoolContract(t, 'postgres.js', urls)
testPoolContract(t, 'postgres.js with reserve()', urls)
testPoolContract(t, 'redis', urls)
testPoolContract(t, 'knex on pg', urls, 'knex')
testPoolContract(t, 'mysql2', urls)
testPoolContract(t, 'mysql2 2', urls, 'mysql2')
testPoolContract(t, 'mysql2 with callbacks', urls, 'callbacks')
testPoolContract(t, 'mysql', urls, 'callbacks')
for (const knex of ['knex 0.95', 'knex 2', 'knex']) testPoolContract(t, `${knex} on mysql2`, urls, 'knex')
for (const orm of ['typeorm', 'sequelize']) {
  testPoolContract(t, `${orm} on pg`, urls, orm)
  testPoolContract(t, `${orm} on mysql2`, urls, orm)
}

const DRIVERS = {
  pg: {
    create: () => new pg.Pool({ connectionString: postgres, max: 1 }).on('error', () => {}),
    slow: (pool) => pool.query('select pg_sleep(0.5)'),
    die: (pool) => pool.query('select pg_terminate_backend(pg_backend_pid())')
  },
  mysql: {
    create() {
      const pool = mysql1.createPool(`${mysql}?connectionLimit=1`)
      return { pool, query: (sql) => promisify(pool.query).call(pool, sql), end: promisify(pool.end).bind(pool) }
    },
    slow: (pool) => pool.query('select sleep(0.5)'),
    die: (pool) => pool.query('kill connection_id()')
  },
  mysql2: {
    create: () => mysql2.createPool({ uri: mysql, connectionLimit: 1 }),
    slow: (pool) => pool.execute('select sleep(?)', [0.5]),
    die: (pool) => pool.query('kill connection_id()')
  }
}

for (const [name, { create, slow, die }] of Object.entries(DRIVERS)) {
  const start = async (t, options) => {
    const pool = create()
    const routes = { '/slow': () => slow(pool), '/die': () => die(pool), '/quick': () => pool.query('select 1') }
    const watched = await createWatchedApp(t, pool, options, routes)
    t.teardown(() => pool.end())
    await watched.get('/quick')
    return watched
  }

  t.test(`${name}: a slow query is blamed for those behind it, and has its line`, async (t) => {
    const { get, waitForFinding, waitForCounts } = await start(t, { leakMs: 200 })
    const holder = get('/slow')
    await waitForCounts(1, 0)
    await Promise.all([holder, get('/quick')])
    t.same((await waitForFinding('pool-starvation')).routes, [{ method: 'GET', route: '/slow', share: 1 }])
    t.match(await waitForFinding('pool-leak'), {
      request: { route: '/slow' },
      origin: { function: /^(slow|query)$/ },
      advice: /timeout/
    })
  })

  t.test(`${name}: connections that the server kills leave no checkout open`, async (t) => {
    const { get, waitForCounts } = await start(t)
    const replies = await Promise.all(['/die', '/quick', '/die', '/quick', '/die'].map(get))
    t.equal(replies[0].statusCode, 500)
    await t.resolves(waitForCounts(0, 0))
  })
}

t.test('parsing a large result is the work of the route that asked for it', async (t) => {
  const types = { getTypeParser: () => (text) => (text === 'heavy' ? require('../../fixtures/spin').spin(100) : text) }
  const pool = new pg.Pool({ connectionString: postgres, max: 1, types })
  const routes = { '/opener': () => pool.query('select 1'), '/report': () => pool.query("select 'heavy'") }
  const { get, waitForFinding } = await createWatchedApp(t, pool, {}, routes)
  t.teardown(() => pool.end())
  await get('/opener')
  await get('/report')
  t.match(await waitForFinding('block', ({ origin }) => origin?.file === __filename), { request: { route: '/report' } })
})
