// Needs real servers: .ci/databases starts them, and gives their addresses.

const { setTimeout: sleep } = require('node:timers/promises')
const { DataTypes, Sequelize } = require('sequelize')
const t = require('tap')
const { DataSource, EntitySchema } = require('typeorm')
const { createWatchedApp, repeatConcurrently } = require('./watched-app')

const { postgres, mysql } = require('./server-urls')

/** Each has one connection to a server. Under replication, the same server is also the replica. */
const ORMS = {
  async typeorm(url, isReplicated) {
    const Note = new EntitySchema({
      name: 'typeorm_note',
      columns: { id: { type: Number, primary: true, generated: true }, text: { type: String } }
    })
    const pool = await new DataSource({
      type: url === postgres ? 'postgres' : 'mariadb',
      ...(isReplicated ? { replication: { master: { url }, slaves: [{ url }] } } : { url }),
      poolSize: 1,
      entities: [Note],
      synchronize: true
    }).initialize()
    const notes = pool.getRepository(Note)
    return {
      pool,
      read: () => notes.find({ take: 1 }),
      write: () => notes.save({ text: 'SECRET' }),
      async transact(work) {
        await pool.transaction((manager) => work(() => manager.transaction((inner) => inner.find(Note))))
      },
      close: () => pool.destroy()
    }
  },

  async sequelize(url, isReplicated) {
    const { hostname: host, port, username, pathname } = new URL(url)
    const server = { host, port, username, database: pathname.slice(1) }
    const replication = isReplicated && { write: server, read: [server] }
    const pool = new Sequelize(url, { pool: { max: 1 }, logging: false, replication })
    const Note = await pool.define('sequelize_note', { text: DataTypes.STRING }).sync()
    return {
      pool,
      read: () => Note.findAll({ limit: 1 }),
      write: () => Note.create({ text: 'SECRET' }),
      async transact(work) {
        await pool.transaction((outer) =>
          work(() => pool.transaction({ transaction: outer }, (transaction) => Note.findAll({ transaction })))
        )
      },
      close: () => pool.close()
    }
  }
}

for (const [orm, open] of Object.entries(ORMS)) {
  for (const [server, url] of Object.entries({ PostgreSQL: postgres, MariaDB: mysql })) {
    const start = async (t, runScenario, options, isReplicated = false) => {
      const db = await open(url, isReplicated)
      const watched = await createWatchedApp(t, db.pool, options, {
        '/': () => runScenario(db, watched).then(() => {})
      })
      t.teardown(db.close)
      t.equal((await watched.get('/')).statusCode, 200)
      await watched.waitForCounts(0, 0)
      return watched
    }

    t.test(`${orm} on ${server}: a request's parallel reads and writes are no self-deadlock`, async (t) => {
      const work = (db) =>
        repeatConcurrently(20, async () => {
          for (let count = 0; count < 3; count++) await db.read().then(db.write)
        })
      const { app, getFindings, getCounts } = await start(t, work, { waitMs: 1 })
      t.match(getCounts(), { name: orm, limit: 1, peakUsed: 1 })
      await app.close()
      t.ok(getFindings('pool-starvation').length > 0)
      t.notOk(getFindings('pool-starvation').some(({ deadlock }) => deadlock))
    })

    t.test(`${orm} on ${server}: a query that bypasses its transaction is a self-deadlock`, async (t) => {
      const { getFindings } = await start(t, (db, { waitForFinding }) =>
        db.transact(() => Promise.race([db.read(), waitForFinding('pool-starvation')]))
      )
      t.match(getFindings('pool-starvation')[0], {
        deadlock: true,
        request: { route: '/' },
        origin: { file: __filename }
      })
    })

    t.test(`${orm} on ${server}: a long transaction has its line, and a nested one takes nothing`, async (t) => {
      const work = (db, { waitForFinding }) => db.transact((nested) => nested().then(() => waitForFinding('pool-leak')))
      const { getFindings } = await start(t, work, { leakMs: 150 })
      t.match(getFindings('pool-leak')[0], {
        origin: { file: __filename, function: 'transact' },
        pool: { used: 1, waiting: 0 }
      })
      t.same(getFindings('pool-starvation'), [])
    })

    t.test(`${orm} on ${server}: a primary and its replica each have their own limit`, async (t) => {
      const work = (db, { waitForFinding }) =>
        db.transact(async () => {
          await db.read()
          await sleep(20)
          await Promise.race([db.write(), waitForFinding('pool-starvation')])
        })
      const { getFindings, getCounts } = await start(t, work, {}, true)
      t.match(getFindings('pool-starvation')[0], { deadlock: true, pool: { limit: 1, used: 1, idle: 0, waiting: 1 } })
      t.equal(getCounts().peakUsed, 2)
    })
  }
}
