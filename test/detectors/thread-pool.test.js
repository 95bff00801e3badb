const { execFileSync } = require('node:child_process')
const fs = require('node:fs')
const { availableParallelism } = require('node:os')
const { join } = require('node:path')
const t = require('tap')
const { startApp, waitUntil } = require('../support/app')

const KIND = 'threadpool-starvation'
const NO_JOBS = { fs: 0, crypto: 0, zlib: 0, dns: 0, addon: 0 }
const startFixture = (t, env) => startApp(t, 'starvation/thread-pool.js', { env })
const getRoutes = ({ routes }) => routes.map(({ route }) => route)
const waitForJobs = (app, jobs) =>
  waitUntil(async () => {
    const { threadPool } = await app.snapshot()
    return (
      Object.entries({ ...NO_JOBS, ...jobs }).every(([kind, count]) => threadPool.jobs[kind] === count) && threadPool
    )
  })

const needsFifo = { skip: process.platform === 'win32' && 'needs a FIFO' }
const needsGlibc = { skip: !process.report.getReport().header.glibcVersionRuntime && 'needs glibc' }

function createFifo(t) {
  const path = join(t.testdir(), 'fifo')
  execFileSync('mkfifo', [path])
  return path
}

t.test('CPU-bound jobs are attributed to their route, with advice for their kind', async (t) => {
  const app = await startFixture(t)
  // These leave resources that never call back.
  for (const url of ['/blob', '/blob', '/invalid-fd', '/invalid-fd']) await app.get(url)
  await waitForJobs(app, {})
  for (const [url, kind, advice] of [
    ['/pbkdf2', 'crypto', /crypto jobs/],
    ['/web-crypto', 'crypto', /crypto jobs/],
    ['/brotli', 'zlib', /compression level.* cache .*zlib jobs/],
    ['/sharp', 'addon', /addon jobs/]
  ]) {
    const load = app.get(url)
    const finding = await app.next(KIND, ({ routes }) => routes[0]?.route === url && routes[0].share > 0.7)
    await Promise.all([load, app.get('/stop')])
    t.same(getRoutes(finding), [url], kind)
    t.ok(finding.durationMs >= 100)
    t.match(finding, { threadPool: { size: 4 }, request: undefined, advice })
    t.match(finding.advice, `for ${availableParallelism()} core`)
    t.ok((await waitForJobs(app, {})).wait.maxMs >= 100)
  }
  t.equal(await app.close(), 0)
  t.notMatch(JSON.stringify([app.findings, app.logs()]), /SECRET/)
})

t.test(
  'blocked file jobs are ranked by share, and queued ones are not attributed, for a pool of any size',
  needsFifo,
  async (t) => {
    const FIFO = createFifo(t)
    const app = await startFixture(t, { FIFO, UV_THREADPOOL_SIZE: '3' })
    const blockedRequests = ['/fifo', '/fifo', '/fifo-callback'].map(app.get)
    await waitForJobs(app, { fs: 3 })
    const queuedRequest = app.get('/read')
    const finding = await app.next(KIND, ({ threadPool }) => threadPool.jobs.fs === 9)
    t.same(finding.routes, [
      { method: 'GET', route: '/fifo', share: 0.667 },
      { method: 'GET', route: '/fifo-callback', share: 0.333 }
    ])
    t.match(finding, { threadPool: { size: 3 }, advice: /UV_THREADPOOL_SIZE=12/, delayedRequests: 4 })
    t.ok((await app.snapshot()).threadPool.wait.maxMs >= 100, 'the snapshot counts a wait in progress')
    const writer = fs.openSync(FIFO, 'w')
    await Promise.all([...blockedRequests, queuedRequest])
    fs.closeSync(writer)
  }
)

t.test('when a worker thread fills the pool, the queued jobs are not attributed', needsFifo, async (t) => {
  const app = await startFixture(t, { FIFO: createFifo(t) })
  await app.get('/worker')
  app.get('/read').catch(() => {})
  t.match(await app.next(KIND), { routes: { length: 0 }, advice: /worker threads/ })
})

// glibc reads this file in its first lookup and makes the others wait, so lookups stall without any network.
t.test('lookups that queue behind their own limit are seen while threads are free', needsGlibc, async (t) => {
  const app = await startFixture(t, { RESOLV_HOST_CONF: createFifo(t) })
  app.get('/lookup').catch(() => {})
  const finding = await app.next(KIND)
  t.same(finding.routes, [{ method: 'GET', route: '/lookup', share: 1 }])
  t.match(finding, { threadPool: { jobs: { dns: 3 } }, advice: /limited to 2 of 4 threads/ })
  t.equal((await app.get('/read')).status, 200)
})

t.test('a healthy pool is silent under load, however busy the loop', async (t) => {
  const app = await startFixture(t)
  let isLoading = true
  const load = ['/read', '/mixed', '/sync-calls'].map(async (url) => {
    while (isLoading) await app.get(url)
  })
  for (const url of ['/busy-loop', '/busy-timers']) await app.get(url)
  isLoading = false
  await Promise.all(load)
  await waitForJobs(app, {})
  t.equal(await app.close(), 0)
  t.same(app.of(KIND), [])
  t.ok(app.of('block').length > 0)
})
