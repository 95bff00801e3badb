const t = require('tap')
const { findMarkedLine } = require('../../fixtures/spin')
const { startApp, waitUntil } = require('../support/app')
const { requireInternal } = require('../support/package')
const { assertProperty, fc, ms } = require('../support/property')

const { selectHotspots, toHotspot } = requireInternal('analysis/hotspots')
const { LoopStats } = requireInternal('detectors/loop-stats')
const { Summaries } = requireInternal('detectors/summaries')
const { BACKGROUND_ROUTE, Route } = requireInternal('instrumentation/context/owner')
const { sumBy, sumMs } = requireInternal('model/math')
const { Log } = requireInternal('reporters/log')

const NO_GC = { count: 0, totalMs: 0 }
const createRoute = (route, appId = 1) => new Route({ name: { method: 'GET', route } }, appId)
const ROUTES = [
  BACKGROUND_ROUTE,
  createRoute('/other-app', 2),
  ...Array.from({ length: 30 }, (_, index) => createRoute(`/${index}`))
]

/** Each element of `seconds` has the route times of one second. */
function summarize(seconds, intervalMs = 60_000) {
  const [stats, summaries] = [new LoopStats(), []]
  const detector = new Summaries({ appId: 1, getIntervalMs: () => intervalMs, getEpochTime: () => 0 }, (each) =>
    summaries.push(each)
  )
  for (const [index, routeTimes] of seconds.entries()) {
    const end = (index + 1) * 1000
    stats.addBeat({ start: end - 1000, end, weight: 1, lagMs: index, routeTimes })
    detector.tick(stats.tick(end, NO_GC))
  }
  detector.finish(stats.getCurrent(0))
  return summaries
}

const routeTime = fc.record({ route: fc.constantFrom(...ROUTES), ms: ms(30), count: fc.integer({ min: 1, max: 50 }) })
const seconds = fc.array(fc.array(routeTime, { minLength: 1, maxLength: 30 }), {
  minLength: 1,
  maxLength: 130,
  size: 'max'
})

assertProperty(t, 'summaries are bounded and sorted, and lose no time and no request', seconds, (given) => {
  const summaries = summarize(given)
  const rows = summaries.flatMap(({ routes }) => routes)
  return (
    summaries.length === Math.ceil(given.length / 60) &&
    summaries.every(
      ({ routes }) =>
        routes.length <= 12 && routes.every((row, index) => row.loopMs <= (routes[index - 1] ?? row).loopMs)
    ) &&
    rows.every(({ route }) => route !== '/other-app') &&
    Math.abs(sumBy(rows, ({ loopMs }) => loopMs) - sumMs(given.flat())) < 0.06 * rows.length &&
    sumBy(rows, ({ count }) => count) === sumBy(given.flat(), ({ count }) => count)
  )
})

t.same(summarize(Array(200).fill([{ route: BACKGROUND_ROUTE, ms: 1, count: 0 }])), [], 'an idle loop has none')
t.same(summarize([[{ route: ROUTES[2], ms: 900, count: 1 }]], false), [], 'nor has one with `false`')

t.test('a route leaves the snapshot after a minute, however far apart the ticks are', async (t) => {
  const stats = new LoopStats()
  stats.addBeat({ start: 0, end: 100, weight: 1, lagMs: 0, routeTimes: [{ route: ROUTES[2], ms: 100, count: 1 }] })
  const countRoutesAt = (second) => stats.tick(second * 1000, NO_GC) && stats.read(0, 1).routes.length
  t.same([5, 30, 55, 70].map(countRoutesAt), [1, 1, 1, 0])
})

t.test('hotspots', async (t) => {
  const inApp = (name, line) => ({ function: name, file: '/srv/routes.js', line })
  const inLibrary = { function: 'render', file: '/srv/node_modules/views/index.js', line: 1 }
  const samples = [
    { ms: 20, stack: [inLibrary, inApp('page', 3)] },
    { ms: 20, stack: [inLibrary], isTruncated: true },
    { ms: 5, stack: [inApp('sort', 8), inApp('page', 4)] },
    { ms: 25, stack: [inApp('sort', 9), inApp('page', 4)] },
    { ms: 28, stack: [], isApproximate: true },
    { ms: 2, stack: [inApp('rare', 1)] }
  ]
  t.strictSame(selectHotspots(samples.map(toHotspot), 1000), [
    { ms: 400, origin: inApp('page', 3), library: { package: 'views', function: 'render' } },
    { ms: 300, origin: inApp('sort', 9) },
    { ms: 280, native: true }
  ])
})

t.test('a line stays under 8 KB whatever the names, and keeps its total', async (t) => {
  const text = '語'.repeat(20_000)
  const hotspots = Array(3).fill({ ms: 1, origin: { function: text, file: text, line: 1 } })
  const routes = Array.from({ length: 10 }, () => ({
    method: 'GET',
    route: text,
    operation: text,
    count: 1,
    loopMs: 10,
    hotspots
  }))
  const lines = []
  new Log({ info: (fields, msg) => lines.push({ ...fields, msg }) }).summary({
    durationMs: 1000,
    utilization: 0.1,
    lag: { p99Ms: 1 },
    gc: NO_GC,
    routes
  })
  t.ok(Buffer.byteLength(JSON.stringify(lines[0])) < 8192)
  t.equal(
    sumBy(lines[0].loopwatchSummary.routes, ({ loopMs }) => loopMs),
    100
  )
})

const FILE = require.resolve('../../fixtures/stalls/machine')
const getSummaries = (app) => app.logs().filter(({ loopwatchSummary }) => loopwatchSummary)

t.test('a busy loop with no block names its route and function', async (t) => {
  const app = await startApp(t, FILE, { options: { summaryIntervalMs: 1000, logLevel: 'info' } })
  const findPage = ({ loopwatchSummary: { routes } }) =>
    routes.find(({ route, hotspots }) => route === '/page' && hotspots.length > 0)
  let sentCount = 0
  while (!getSummaries(app).some(findPage)) sentCount += (await app.get('/page?token=hunter2')) && 1
  await app.close()
  const line = getSummaries(app).find(findPage)
  t.match(line, {
    level: 30,
    msg: /^The event loop was .* busy over .* GET \/page .* per request, .* in renderPage \(/
  })
  t.has(findPage(line).hotspots[0].origin, { function: 'renderPage', line: findMarkedLine(FILE, 'render') })
  const rows = getSummaries(app).flatMap(({ loopwatchSummary }) => loopwatchSummary.routes)
  t.equal(
    sumBy(rows, ({ count }) => count),
    sentCount,
    'with the one on close, every request is counted once'
  )
  t.notMatch(app.stderr, 'hunter2')
})

t.test("a streamed gzip reply takes no more than the loop's active time", async (t) => {
  const app = await startApp(t, FILE, { options: { logLevel: 'info' } })
  const before = JSON.parse((await app.get('/utilization')).body)
  await app.get('/gzip')
  const { active } = JSON.parse((await app.get('/utilization')).body)
  await app.close()
  const [{ loopwatchSummary }] = await waitUntil(() => getSummaries(app))
  const { loopMs } = loopwatchSummary.routes.find(({ route }) => route === '/gzip')
  const activeMs = active - before.active
  t.ok(loopMs <= activeMs + 0.1 && loopMs > activeMs / 2, `${loopMs} of ${activeMs} ms`)
})
