const { setImmediate: nextTurn } = require('node:timers/promises')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { resolvePool } = requireInternal('pools/libraries')
const libraries = require('../../fixtures/pools/libraries')
const { startServers } = require('../../fixtures/pools/servers')
const { fc } = require('../support/property')
const { createWatchedApp } = require('./watched-app')

const CANNOT_WATCH = 'LOOPWATCH_ERR_CANNOT_WATCH_POOL'

/** For each library, the object whose methods are wrapped. */
const WRAPPED = {
  pg: (pool) => pool,
  mysql: (pool) => pool,
  mysql2: ({ pool }) => pool,
  'knex on mysql2': ({ client }) => client,
  'typeorm on pg': ({ driver }) => driver,
  'sequelize on pg': ({ connectionManager }) => connectionManager,
  'generic-pool': (pool) => pool,
  'undici 5 Pool': (pool) => pool,
  'undici 6 Agent': (pool) => pool,
  'undici Pool': (pool) => pool,
  mssql: (pool) => pool
}

/** The functions and listeners that an object and the pools inside it have of their own. */
function getInstrumentation(target) {
  const parts = [target, target.pool, target.master].filter(Boolean)
  return {
    functions: parts.flatMap((part) =>
      Reflect.ownKeys(part)
        .map((key) => Object.getOwnPropertyDescriptor(part, key).value)
        .filter((value) => typeof value === 'function')
    ),
    listeners: parts.map((part) => (part.emitter ?? part).eventNames?.())
  }
}

function assertUnchanged(t, target, before) {
  const { functions, ...now } = getInstrumentation(target)
  t.same(
    functions.filter((each) => !before.functions.includes(each)),
    [],
    'no wrapper is left'
  )
  t.same({ ...before, ...now }, before, 'no listener is left')
}

async function runWorkload(db) {
  const release = await db.acquire()
  const queued = db.runQuery()
  await release()
  return [await queued, await db.runFailingQuery().catch(({ message }) => message)]
}

/** Counts the checkouts that an adapter begins and those that it has not ended. */
function createCheckoutCounter() {
  const open = new Set()
  const counter = {
    totalCount: 0,
    open,
    ask() {
      const checkout = { acquired() {}, transferred() {}, assignSocket() {}, runAsHolder: (callback) => callback() }
      checkout.ended = () => open.delete(checkout)
      counter.totalCount++
      open.add(checkout)
      return checkout
    }
  }
  return counter
}

t.test('each adapter', async (t) => {
  const urls = await startServers(t, 'postgres', 'mysql', 'mssql', 'http')
  const open = async (t, library) => {
    const db = await libraries[library](urls, 1)
    t.teardown(db.close)
    return db
  }

  for (const [library, getWrappedObject] of Object.entries(WRAPPED)) {
    await t.test(`${library}: an internal error is reported, and does not reach the app`, async (t) => {
      const db = await open(t, library)
      const expected = await runWorkload(db)
      const fail = () => {
        throw new Error('internal')
      }
      const broken = {
        acquired: fail,
        ended: fail,
        transferred: fail,
        assignSocket: fail,
        runAsHolder: (callback) => callback()
      }
      for (const ask of [fail, () => broken]) {
        const failures = new Set()
        const undo = resolvePool(db.pool, ({ message }) => failures.add(message)).adapter.observe(ask)
        t.same(await runWorkload(db), expected)
        t.same([...failures], ['internal'])
        undo()
      }
    })

    await t.test(`${library}: nothing is left after two apps have closed, in either order`, async (t) => {
      const db = await open(t, library)
      await runWorkload(db)
      const before = getInstrumentation(getWrappedObject(db.pool))
      for (const order of ['slice', 'toReversed']) {
        const apps = [await createWatchedApp(t, db.pool), await createWatchedApp(t, db.pool)]
        await runWorkload(db)
        for (const { getCounts } of apps) t.equal(getCounts().peakUsed, 1)
        for (const { app } of apps[order]()) await app.close()
        assertUnchanged(t, getWrappedObject(db.pool), before)
      }
    })

    await t.test(`${library}: a pool that takes no new method is refused, and left as it was`, async (t) => {
      const db = await libraries[library](urls, 1)
      // Some libraries add a property as they close. Their connections end with the servers.
      t.teardown(() => Promise.resolve(db.close()).catch(() => {}))
      const target = getWrappedObject(db.pool)
      // Freezing would also stop the library's own counters. undici 5 and 6 add a method on first use.
      if (library.startsWith('undici')) Object.preventExtensions(target)
      else await runWorkload(db).then(() => Object.preventExtensions(target))
      const before = getInstrumentation(target)
      const { app } = await createWatchedApp(t)
      t.throws(() => app.loopwatch.watchPool(db.pool), { code: CANNOT_WATCH, message: /frozen/ })
      t.same(app.loopwatch.snapshot().pools, [])
      assertUnchanged(t, target, before)
    })
  }

  await t.test('undici 6: two watches from before the first request see all, and then none', async (t) => {
    const db = await open(t, 'undici 6 Pool')
    const counters = [createCheckoutCounter(), createCheckoutCounter()]
    const undos = counters.map(({ ask }) => resolvePool(db.pool, t.threw).adapter.observe(ask))
    for (let count = 0; count < 3; count++) await db.runQuery()
    for (const undo of undos) undo()
    await db.runQuery()
    t.same(
      counters.map(({ totalCount }) => totalCount),
      [3, 3]
    )
  })

  await t.test('mysql: the pool has its own name, and ends with connections out', async (t) => {
    const db = libraries.mysql(urls, 2)
    const { getCounts } = await createWatchedApp(t, db.pool)
    await db.acquire()
    t.match(getCounts(), { name: /^mysql$/, limit: 2, used: 1 })
    // The mock server does not respond to COM_QUIT.
    db.pool.end(() => {})
    t.equal(getCounts().used, 0)
  })
})

t.test('one read-only method assertRefused the whole pool', async (t) => {
  const { pool } = libraries['generic-pool']({}, 1)
  Object.defineProperty(pool, 'acquire', { value: pool.acquire, writable: false })
  const before = getInstrumentation(pool)
  const { app } = await createWatchedApp(t)
  t.throws(() => app.loopwatch.watchPool(pool), { code: CANNOT_WATCH })
  assertUnchanged(t, pool, before)
  t.throws(() => app.loopwatch.watchPool(Object.freeze(new (require('pg').Pool)())), { code: CANNOT_WATCH })
})

t.test('what would be miscounted is refused with a coded error', async (t) => {
  const { app } = await createWatchedApp(t)
  const assertRefused = (pool, message, code = CANNOT_WATCH) =>
    t.throws(() => app.loopwatch.watchPool(pool), { code, message })
  const assertUnknown = (pool) => assertRefused(pool, /does not recognise/, 'LOOPWATCH_ERR_UNKNOWN_POOL')
  assertUnknown(require('generic-pool2').Pool({ create() {}, destroy() {} }))
  assertUnknown(require('mysql').createPoolCluster())
  assertUnknown(require('mysql2').createPoolCluster())
  assertRefused(new (require('sequelize5'))({ dialect: 'postgres' }), /requires Sequelize 6/)
  assertRefused(new (require('sequelize'))({ dialect: 'sqlite', dialectModule: {} }), /no pool for SQLite/)
  const { DataSource } = require('typeorm')
  assertRefused(new DataSource({ type: 'postgres' }), /until initialize\(\) has finished/)
  assertRefused(
    Object.assign(new DataSource({ type: 'better-sqlite3', database: ':memory:' }), { isInitialized: true }),
    /must use the pg/
  )
  assertRefused({ connect() {}, query() {}, totalCount: 0 }, /matches no supported version/)
  assertRefused({ connect() {}, query() {}, _release() {}, totalCount: 0 }, /no "release" event/)
  t.same(app.loopwatch.snapshot().pools, [])
})

t.test('a stubbed method that gives no promise keeps its result', async (t) => {
  const { pool } = libraries['generic-pool']({}, 1)
  pool.acquire = () => 'stub'
  const { getCounts } = await createWatchedApp(t, pool)
  t.equal(pool.acquire(), 'stub')
  t.match(getCounts(), { used: 0, waiting: 0 })
})

t.test("open checkouts are the pool's own holders and waiters, after any calls", async (t) => {
  const calls = fc.array(fc.constantFrom('acquire', 'release', 'destroy'), { maxLength: 30 })
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 3 }), calls, async (max, calls) => {
    const { pool } = libraries['generic-pool']({}, max)
    const { ask, open } = createCheckoutCounter()
    resolvePool(pool, t.threw).adapter.observe(ask)
    const held = []
    for (const call of calls) {
      if (call === 'acquire') pool.acquire().then((session) => held.push(session))
      else if (held.length > 0) await pool[call](held.shift())
      await nextTurn()
      if (open.size !== pool.borrowed + pool.pending) return false
    }
    return true
  })
  await t.resolves(fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: 100 }))
})
