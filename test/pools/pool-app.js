const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const libraries = require('../../fixtures/pools/libraries')
const { findMarkedLine, spin } = require('../../fixtures/spin')
const { FIXTURES } = require('../support/app')
const { requireInternal } = require('../support/package')
const { createWatchedApp, repeatConcurrently } = require('./watched-app')

const LIBRARIES_FILE = join(FIXTURES, 'pools/libraries.js')

/** The line of the fixture that ends in the comment `marker`. */
const getAcquireLine = (marker) => ({ file: LIBRARIES_FILE, line: findMarkedLine(LIBRARIES_FILE, marker) })

/** An app with a route for each use and misuse of one library's pool. Without `watchOptions`, it calls no `watchPool()`. */
async function createPoolApp(t, library, urls, limit, watchOptions) {
  const releases = []
  const releaseAll = async () => {
    for (const release of releases.splice(0)) await release()
  }
  const hold = async () => releases.push(await db.acquire())
  const watched = await createWatchedApp(t, undefined, undefined, {
    '/hold': hold,
    '/hold-other': hold,
    '/deadlock': () => hold().then(db.runQuery),
    '/release': releaseAll,
    '/query': () => db.runQuery(),
    '/failing-query': () => db.runFailingQuery().catch(() => {}),
    '/fan-out': () => repeatConcurrently(5, () => db.runQuery()),
    '/borrow': async () => {
      const release = await db.acquire()
      await sleep(1)
      await release()
    },
    '/onConnection': () =>
      new Promise((resolve) => {
        ;(db.pool.connect ?? db.pool.getConnection).call(db.pool, function onConnection(_error, connection) {
          resolve(spin(100))
          connection.release()
        })
      }),
    '/onRows': () =>
      new Promise((resolve) => {
        db.pool.query('select 1', function onRows() {
          resolve(spin(100))
        })
      })
  })
  const db = await libraries[library](urls, limit)
  t.teardown(() => releaseAll().then(db.close))
  if (watchOptions !== undefined) watched.app.loopwatch.watchPool(db.pool, watchOptions)

  async function get(url) {
    const { statusCode, body } = await watched.get(url)
    if (statusCode !== 200) throw new Error(`${url} responded with ${body}`)
  }

  return { ...watched, get, db }
}

/** A second registry on the same channels, with a clock that the test advances, for the 30 s leak threshold. */
function createSimulatedRegistry(t) {
  const { PoolRegistry } = requireInternal('pools/registry')
  const { getCurrentOwner, runAs } = requireInternal('instrumentation/context/ownership')
  const findings = []
  let time = 0
  const registry = new PoolRegistry({
    now: () => time,
    toEpochTime: (value) => value,
    getBeatDueTime: () => Infinity,
    getCurrentOwner,
    runAs,
    resolveStack: (stack) => stack,
    needsEveryStack: () => false,
    emit: (finding) => findings.push(finding)
  })
  registry.addApp(1)
  t.teardown(() => registry.removeApp(1))
  return {
    findings,
    getCounts: () => registry.snapshot()[0],
    advanceSeconds(seconds) {
      for (let count = 0; count < seconds; count++) {
        time += 1000
        registry.tick({ end: time })
        registry.beat({ end: time, lateMs: 0 })
      }
    }
  }
}

module.exports = { createPoolApp, createSimulatedRegistry, getAcquireLine }
