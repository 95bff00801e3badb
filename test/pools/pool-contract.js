const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const libraries = require('../../fixtures/pools/libraries')
const { waitUntil } = require('../support/app')
const { createPoolApp, createSimulatedRegistry, getAcquireLine } = require('./pool-app')
const { repeatConcurrently } = require('./watched-app')

/** The results of a mix of calls on a pool of one connection, in the order in which they settle. */
async function collectOutcomes(library, urls, mode) {
  const app = Fastify()
  await app.register(loopwatch, { enabled: mode !== 'disabled' })
  const db = await libraries[library](urls, 1)
  if (mode === 'explicit') app.loopwatch.watchPool(db.pool)
  await app.ready()
  const outcomes = []
  const borrow = async () => void (await (await db.acquire())())
  await Promise.all(
    [db.runQuery, db.runFailingQuery, borrow, db.runQuery, borrow, db.runFailingQuery, db.runQuery].map((call, index) =>
      call().then(
        (value) => outcomes.push({ index, value }),
        ({ name, code, message }) => outcomes.push({ index, name, code, message })
      )
    )
  )
  await db.close()
  await app.close()
  // postgres.js rejects a few microtasks later than it resolves, so their order depends on how responses are chunked.
  return library.startsWith('postgres.js') ? outcomes.toSorted((a, b) => ('name' in a) - ('name' in b)) : outcomes
}

/**
 * Tests all that the manual promises of a watched pool.
 * @param marker The comment that ends the fixture's line that acquires a connection.
 * @param automaticName The name of the automatic pool. If it is given, `watchPool()` is not called.
 */
module.exports = function testPoolContract(t, library, urls, marker = library, automaticName) {
  const isAutomatic = automaticName !== undefined
  const name = automaticName ?? 'db'
  // node-redis runs a task in a callback and releases the client itself.
  const canDeadlock = library !== 'redis'
  const hasIdleProbe = isAutomatic || !/^(redis|generic-pool|undici)/.test(library)

  return t.test(`${library}${isAutomatic ? ', without watchPool()' : ''}`, async (t) => {
    // mssql acquires in a setImmediate() callback, which has no application frame.
    const origin = library === 'mssql' ? null : getAcquireLine(marker)

    const testScenario = (title, limit, options, run) =>
      t.test(title, async (t) => {
        const pool = await createPoolApp(t, library, urls, limit, isAutomatic ? undefined : { name, ...options })
        // TypeORM uses a connection during initialize(), before it can be watched.
        const setupPeak = pool.app.loopwatch.snapshot().pools[1]?.peakUsed ?? 0
        await run(t, pool)
        const { pools } = pool.app.loopwatch.snapshot()
        const usedPools = pools
          .filter(({ peakUsed }, index) => peakUsed > (index === 0 ? 0 : setupPeak))
          .map((counts) => counts.name)
        t.same(usedPools, [name], 'each checkout is counted once')
        t.notMatch(JSON.stringify([pool.getPoolFindings(), pool.logs, pools]), /SECRET|127\.0\.0\.1|is not affected/)
      })

    await testScenario('starvation names the holders during the wait', 3, { waitMs: 20 }, async (t, pool) => {
      for (const url of ['/hold', '/hold', '/hold-other']) await pool.get(url)
      const waiter = pool.get('/fan-out')
      const finding = await pool.waitForFinding('pool-starvation')
      t.same(finding.routes, [
        { method: 'GET', route: '/hold', share: 0.667 },
        { method: 'GET', route: '/hold-other', share: 0.333 }
      ])
      t.same(finding.pool, { name, limit: 3, used: 3, idle: 0, waiting: 5 })
      t.ok(finding.durationMs >= (isAutomatic ? 100 : 20))
      t.same([finding.request, finding.deadlock, finding.delayedRequests], [undefined, undefined, 1])
      if (hasIdleProbe)
        await pool.waitForFinding('pool-starvation', ({ advice }) => /are unread|have ended/.test(advice))
      await pool.get('/release')
      await waiter
      await pool.get('/query')
      const counts = await pool.waitForCounts(0, 0)
      t.equal(counts.peakUsed, 3)
      if (!isAutomatic) t.equal(counts.limit, 3)
      // An undici Agent discards its pool when the destroyed connections close.
      t.ok((await waitUntil(() => pool.get('/query').then(() => pool.getCounts().idle))) <= 3)
      t.ok(counts.wait.maxMs >= 20 && counts.hold.maxMs >= 20)
    })

    if (canDeadlock) {
      await testScenario('a nested acquisition is a self-deadlock', 1, { waitMs: 20 }, async (t, pool) => {
        const request = pool.get('/deadlock')
        const finding = await pool.waitForFinding('pool-starvation', ({ deadlock }) => deadlock)
        t.match(finding, {
          request: { route: '/deadlock', phase: 'handler' },
          routes: [{ route: '/deadlock', share: 1 }],
          origin: origin && { file: origin.file },
          delayedRequests: 0
        })
        await pool.get('/release')
        await request
        t.equal((await pool.waitForCounts(0, 0)).advice, undefined, 'no pool size prevents it')
      })
    }

    await testScenario('a leak has its route and line, and so has its release', 2, { leakMs: 30 }, async (t, pool) => {
      const registry = isAutomatic ? createSimulatedRegistry(t) : undefined
      function waitForLeak(predicate) {
        if (registry === undefined) return pool.waitForFinding('pool-leak', predicate)
        return waitUntil(() => registry.advanceSeconds(32) ?? registry.findings.find(predicate))
      }
      await pool.get('/hold')
      const leak = await waitForLeak(() => true)
      t.match(leak, {
        kind: 'pool-leak',
        request: { route: '/hold', phase: 'handler' },
        origin,
        pool: { name, used: 1 }
      })
      t.ok(leak.durationMs >= (isAutomatic ? 30_000 : 30))
      await pool.get('/release')
      const release = await waitForLeak(({ returned }) => returned)
      t.match(release, { request: leak.request, origin })
      t.ok(release.durationMs >= leak.durationMs)
    })

    if (!isAutomatic && /^(pg|mysql|mysql2 with callbacks)$/.test(library)) {
      await testScenario(
        'a block in a callback is attributed to its request',
        1,
        { waitMs: 60_000 },
        async (t, pool) => {
          for (const callbackName of ['onConnection', 'onRows']) {
            await pool.get('/hold')
            const blockingRequest = pool.get(`/${callbackName}`)
            await pool.waitForCounts(1, 1)
            await pool.get('/release')
            await blockingRequest
            const { request } = await pool.waitForFinding('block', ({ origin }) => origin?.function === callbackName)
            t.equal(request?.route, `/${callbackName}`)
          }
        }
      )
    }

    await testScenario('a healthy pool has no findings under load', 8, {}, async (t, pool) => {
      await repeatConcurrently(4, async () => {
        for (let round = 0; round < 5; round++)
          for (const url of ['/query', '/borrow', '/failing-query']) await pool.get(url)
      })
      const counts = await pool.waitForCounts(0, 0)
      t.ok(counts.hold.maxMs > 0)
      t.equal(counts.advice, undefined)
      t.same(pool.getPoolFindings(), [])
    })

    const expected = await collectOutcomes(library, urls, 'disabled')
    const actual = await collectOutcomes(library, urls, isAutomatic ? 'automatic' : 'explicit')
    t.same(actual, expected, 'results, errors and their order are unchanged')
    t.equal(expected.filter(({ message }) => message).length, 2)
  })
}
