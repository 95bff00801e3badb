const t = require('tap')
const { findMarkedLine } = require('../../../fixtures/spin')
const { startApp, waitUntil } = require('../../support/app')

const file = require.resolve('../../../fixtures/stalls/machine')

t.test('lag made of many short callbacks is saturation, with shares and the hottest line', async (t) => {
  const app = await startApp(t, file)
  // A first request loads modules, which can block on a busy disk.
  for (const url of ['/page', '/ping']) await app.get(url)
  app.clearFindings()
  const isDone = () => app.of('saturation').length >= 2
  const client = (url) => waitUntil(async () => (await app.get(url)) && isDone())
  await Promise.all(Array.from({ length: 40 }, (_, n) => client(n % 2 ? '/page' : '/ping')))
  const finding = app.of('saturation')[1]
  const [page, ping] = finding.routes
  t.same([page.route, ping.route], ['/page', '/ping'])
  t.ok(page.share > 2 * ping.share && page.share + ping.share <= 1.001)
  t.match(finding, { request: undefined, origin: { function: 'renderPage', line: findMarkedLine(file, 'render') } })
  const blamed = app.of('block').filter(({ request }) => request)
  t.same(blamed, [], 'no one request is at fault')
  const repeated = app
    .of('block')
    .filter(({ time }) => time >= finding.time && time < finding.time + finding.durationMs)
  t.notOk(
    repeated.some(({ cause }) => cause === 'burst'),
    'its bursts are not reported again'
  )
  t.equal(app.of('saturation')[0].fingerprint, finding.fingerprint)
})

t.test('the snapshot gives loop time by route before anything stalls', async (t) => {
  const app = await startApp(t, file)
  for (let n = 0; n < 30; n++) await Promise.all([app.get('/page'), app.get('/ping'), app.get('/innocent/1')])
  const { routes, utilization } = await app.snapshot()
  t.match(routes[0], { method: 'GET', route: '/page' })
  t.ok(routes[0].loopMs > 150 && routes[0].share > 0.3)
  t.ok(routes.find(({ route }) => route === '/innocent/:id').loopMs < routes[0].loopMs / 2, 'waiting is not loop time')
  t.ok(utilization > 0.1 && utilization <= 1)
})

t.test('each of a series of 56 ms bursts is reported', async (t) => {
  const app = await startApp(t, file)
  for (let count = 1; count <= 10; count++) {
    await app.get('/burst')
    await waitUntil(() => app.of('block').filter(({ cause }) => cause === 'burst').length >= count)
  }
  await app.close()
  t.equal(app.of('block').filter(({ cause, cpuMs }) => cause === 'burst' && cpuMs > 45).length, 10)
})
