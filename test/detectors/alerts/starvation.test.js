const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const { waitForPoints, readPoints, selectPoints, sumPoints } = require('../../reporters/points')
const { waitForAlert, OFF, startAlertingApp } = require('./alerting-app')
const { startLoad } = require('./load')

const pool = (name) => ({ 'loopwatch.pool': name })

t.jobs = 5

t.test('a starved thread pool fires, names the route that fills it, and resolves', async (t) => {
  const app = await startAlertingApp(t, { ...OFF, threadPoolWaitMs: 100 }, { UV_THREADPOOL_SIZE: '1' })
  const stop = startLoad(() => app.get('/hash'), { clients: 8 })
  const { culprits, value } = await waitForAlert(app, 'threadpool', 'firing')
  const points = await readPoints(app)
  await stop()
  await waitForAlert(app, 'threadpool', 'resolved')

  t.has(culprits, [{ route: '/hash', kind: 'threadpool-starvation' }])
  t.equal(app.alerts.length, 2)
  t.equal(sumPoints(points, 'threadpool.size'), 1)
  t.ok(sumPoints(points, 'threadpool.jobs', { 'loopwatch.job': 'crypto' }) > 1)
  t.ok(sumPoints(points, 'threadpool.wait.max.seconds') >= (value - 1) / 1000)
  t.ok(sumPoints(points, 'findings', { 'loopwatch.kind': 'threadpool-starvation' }) > 0)
})

t.test('a starved pool fires, names its holder and not who waits, and resolves', async (t) => {
  const app = await startAlertingApp(t, { ...OFF, poolWaitMs: 100 })
  const stops = [startLoad(() => app.get('/export/400'), { clients: 4 }), startLoad(() => app.get('/lookup'))]
  const { culprits } = await waitForAlert(app, 'pool', 'firing')
  const points = await waitForPoints(app, (points) => sumPoints(points, 'pool.waiting', pool('db')) > 0)
  await Promise.all(stops.map((stop) => stop()))
  await waitForAlert(app, 'pool', 'resolved')

  t.same(
    culprits.map(({ route, kind }) => [route, kind]),
    [['/export/:ms', 'pool-starvation']]
  )
  t.equal(app.alerts.length, 2)
  t.equal(sumPoints(points, 'pool.limit', pool('db')), 2)
  t.equal(sumPoints(points, 'pool.used', pool('db')), 2)
  t.ok(sumPoints(points, 'pool.wait.p99.seconds', pool('db')) > 0.1)
  t.ok(sumPoints(points, 'pool.hold.max.seconds', pool('db')) > 0.3)
  t.ok(sumPoints(points, 'findings', { 'loopwatch.kind': 'pool-starvation', ...pool('db') }) > 0)
  t.equal(sumPoints(await readPoints(app), 'pool.idle', pool('db')), 2)
})

t.test("waits within a pool's own `waitMs` fire nothing", async (t) => {
  const app = await startAlertingApp(t, { ...OFF, poolWaitMs: 100 })
  const stop = startLoad(() => app.get('/job'), { clients: 3 })
  await sleep(5000)
  await stop()
  t.ok(sumPoints(await readPoints(app), 'pool.wait.p50.seconds', pool('jobs')) > 0.1)
  t.same(app.alerts, [])
})

t.test('a leak that comes back is counted once', async (t) => {
  const app = await startAlertingApp(t, OFF)
  await app.get('/export/3000')
  await app.next('pool-leak', ({ returned }) => returned)
  t.has(selectPoints(await readPoints(app), 'findings', { 'loopwatch.kind': 'pool-leak' }), [
    { value: 1, attributes: { 'http.route': '/export/:ms', ...pool('db') } }
  ])
})

t.test('a pool that two instances watch counts once, and one that is closed drops to zero', async (t) => {
  const app = await startAlertingApp(t, OFF)
  const readLimits = async () => {
    const points = await readPoints(app)
    return ['db', 'jobs', 'own'].map((name) => sumPoints(points, 'pool.limit', pool(name)))
  }
  await app.get('/second/open')
  t.same(await readLimits(), [2, 1 + 5, 7])
  await app.get('/second/close')
  t.same(await readLimits(), [2, 1, 0])
})
