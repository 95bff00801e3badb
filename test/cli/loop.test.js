const t = require('tap')
const {
  START,
  createAlert,
  createFinding,
  createFrame,
  createRepeats,
  createRequest,
  createRouteRow,
  createSummary,
  formatLog
} = require('../../fixtures/logs/records')
const { fc, assertProperty } = require('../support/property')
const { aggregate } = require('./aggregate')
const { getReport, runCli } = require('./run')

const MINUTE = 60_000
const RENDER = { origin: createFrame('render'), library: { package: 'marked', function: 'parse', hotFunction: 'lex' } }
const BUSY_LAG = { p50Ms: 8, p99Ms: 66, maxMs: 90 }
const BUSY_ROUTES = [
  createRouteRow('/page', 15_000, 3, {
    hotspots: [{ ms: 36_000, ...RENDER }, { ms: 4500, native: true }, { ms: 4500 }]
  }),
  createRouteRow('/export', 100, 30),
  { count: 0, loopMs: 1800, hotspots: [] }
]
const createBusySummary = (fields) => createSummary(BUSY_ROUTES, { lag: BUSY_LAG, ...fields })
const createRemainder = (loopMs) => ({ route: '(other)', count: 10, loopMs, hotspots: [] })

t.test('the text explains a busy loop that has no finding', async (t) => {
  const input = formatLog([createSummary([createRouteRow('/page', 2000, 3)]), createBusySummary({ minute: 2 })])
  t.same(await runCli(['report'], { input }), {
    code: 0,
    stderr: '',
    stdout: `The loop was busy.
Loop utilization was 47% on average and 83% at its peak, and it was busy for 1 min. The p99 lag reached 66 ms.
2027-01-14 09:00:00 to 09:03:00 UTC · 1 process

Fix first: GET /page  busy loop
     line     render (src/render.js:10)
     library  marked (parse, hot function lex)
     fix      Optimize this code, cache its result or move it to a worker thread, or run more processes.

Event loop, from 2 summaries

  utilization  ${'▂'.repeat(16)}${' '.repeat(16)}${'▇'.repeat(16)}  0 to 100%
  p99 lag      ${'▁'.repeat(16)}${' '.repeat(16)}${'█'.repeat(16)}  0 to 66 ms
               2027-01-14 09:00:00          2027-01-14 09:03:00
  peak         83%, 2027-01-14 09:02:00 to 09:03:00 UTC, api-1 pid 7
  longest lag  90 ms
  GC           40 ms in 20 collections, 0% of the loop time

Routes, by loop time

     GET /page
     total    51 s · 91% of the loop time · 17,000 requests · 3 ms per request
     71%      render (src/render.js:10), in marked (parse, hot function lex)
     9%       Node and Fastify
     9%       a native call

     GET /export
     total    3 s · 5% of the loop time · 100 requests · 30 ms per request

     Background work
     total    1.8 s · 3% of the loop time

Routes, by loop time per request

  30 ms  GET /export     100 requests
   3 ms  GET /page    17,000 requests  render (src/render.js:10), in marked (parse, hot function lex)
`
  })
})

t.test("the JSON has the totals, the routes and the series, with a library's and a culprit's details", async (t) => {
  const culprit = { method: 'GET', route: '/page', ...RENDER, advice: 'Cache it.', totalMs: 9 }
  const { loop, fixFirst, alerts } = await getReport([createBusySummary(), createAlert({ culprits: [culprit] })])
  t.has(loop, { summaries: 1, requests: 15_100, loopMs: 49_800, utilization: 0.83, busyMs: MINUTE })
  t.has(loop.routes[0], { subject: 'GET /page', count: 15_000, msPerRequest: 3, hotspots: [{ ms: 36_000, ...RENDER }] })
  t.strictSame(loop.series[0], {
    from: START,
    to: START + 1000,
    utilization: 0.83,
    peakUtilization: 0.83,
    lagP99Ms: 66
  })
  t.has(fixFirst, { kind: 'busy-loop', subject: 'GET /page', ...RENDER })
  t.strictSame(alerts[0].culprits, [culprit])
})

t.test('a quiet loop and a lone alert are not called busy', async (t) => {
  const getText = async (entries) => (await runCli(['report'], { input: formatLog(entries) })).stdout
  const closingSummary = createSummary([{ count: 0, loopMs: 20, hotspots: [] }], { minute: 1, durationMs: 20 })
  t.match(
    await getText([createSummary([createRouteRow('/a', 600, 10)]), closingSummary]),
    /^No findings\.\nLoop utilization was 10% on average and 10% at its peak\. /
  )
  t.match(await getText([createAlert()]), /^No findings, but an alert fired\./)
})

t.test('one busy process is not hidden by the mean of a fleet', async (t) => {
  const idle = [1, 2, 3].map((pid) => ({ ...createSummary([createRouteRow('/a', 600, 3)]), pid }))
  const { loop, fixFirst, processes } = aggregate([...idle, createBusySummary()])
  t.has(loop, {
    utilization: 0.23,
    peak: { utilization: 0.83, pid: 7 },
    series: [{ utilization: 0.23, peakUtilization: 0.83 }]
  })
  t.same([fixFirst.subject, processes], ['GET /page', 4])
})

t.test('a route that a remainder row may include is marked, and keeps its time per request', async (t) => {
  const [a, b] = [createRouteRow('/a', 100, 2), createRouteRow('/b', 100, 1)]
  const { routes } = aggregate([createSummary([a, b]), createSummary([a, createRemainder(5)], { minute: 1 })]).loop
  t.strictSame(
    routes.map(({ subject, partial, msPerRequest }) => [subject, partial, msPerRequest]),
    [
      ['GET /a', undefined, 2],
      ['GET /b', true, 1],
      ['Other routes', undefined, undefined]
    ]
  )
  t.equal(aggregate([createSummary([a, b]), createSummary([a], { minute: 1 })]).loop.routes[1].partial, undefined)
})

t.test('a function is one hotspot across lines and deploys, and has its latest line', async (t) => {
  const createEntry = (minute, line) =>
    createSummary([createRouteRow('/a', 1, 9, { hotspots: [{ ms: 4, origin: createFrame('f', 'src/a.js', line) }] })], {
      minute
    })
  t.has(aggregate([createEntry(1, 20), createEntry(0, 10)]).loop.routes[0].hotspots, [{ ms: 8, origin: { line: 20 } }])
})

t.test('filters select summaries by their start, and routes by name', async (t) => {
  const entries = [createBusySummary(), createSummary([createRouteRow('/page', 10, 1)], { minute: 1 })]
  t.has(aggregate(entries, { since: START + 1 }).loop, { summaries: 1, requests: 10 })
  t.has(aggregate(entries, { until: START + 1 }).loop, { summaries: 1, requests: 15_100 })
  t.same(
    aggregate(entries, { route: '/export' }).loop.routes.map(({ subject }) => subject),
    ['GET /export']
  )
})

t.test('past the limit on routes no loop time is lost', async (t) => {
  const entries = Array.from({ length: 300 }, (_, minute) =>
    createSummary(
      Array.from({ length: 10 }, (_, index) => createRouteRow(`/${minute}/${index}`, 2, 1)),
      { minute }
    )
  )
  const { routes } = aggregate(entries).loop
  t.ok(routes.length <= 1000)
  t.equal(
    routes.reduce((sum, { loopMs }) => sum + loopMs, 0),
    6000
  )
  t.equal(routes[0].subject, 'Other routes')
})

t.test('properties', async (t) => {
  const row = fc
    .tuple(fc.constantFrom('/a', '/b', '/c'), fc.nat(1000), fc.nat(19))
    .map((args) => createRouteRow(...args))
  const summaries = fc
    .uniqueArray(fc.tuple(fc.nat(5000), fc.uniqueArray(row, { selector: ({ route }) => route })), {
      minLength: 1,
      selector: ([minute]) => minute
    })
    .map((list) => list.map(([minute, routes]) => createSummary(routes, { minute })))
  assertProperty(t, 'the order of the summaries does not matter', summaries, (entries) => {
    const [forward, backward] = [entries, entries.toReversed()].map((order) => aggregate(order).loop)
    const getFigures = ({ routes, peak, series }) =>
      JSON.stringify([routes, peak, series.map(({ from, to, peakUtilization }) => [from, to, peakUtilization])])
    return getFigures(forward) === getFigures(backward)
  })
  const field = fc.constantFrom('time', 'durationMs', 'utilization', 'lag', 'gc', 'routes')
  assertProperty(
    t,
    'no value in any field gives a figure that is not finite',
    field,
    fc.oneof(fc.jsonValue(), fc.nat(), fc.double({ min: 0, max: 1e15 })),
    (name, value) => {
      const entry = createBusySummary()
      entry.loopwatchSummary[name] = value
      let isFinite = true
      JSON.stringify(aggregate([entry]), (_, each) => {
        isFinite &&= typeof each !== 'number' || Number.isFinite(each)
        return each
      })
      return isFinite
    }
  )
})

t.test('what to fix first is what delayed requests most', async (t) => {
  const getFirst = (...entries) => aggregate(entries).fixFirst
  const pool = { name: 'db', limit: 4, used: 4, idle: 0, waiting: 3 }
  const call = createFinding({ kind: 'sync-io', fingerprint: 'call', durationMs: 0.03, delayedRequests: 0 })
  const starvation = createFinding({
    kind: 'pool-starvation',
    fingerprint: 'db',
    request: undefined,
    durationMs: 9000,
    pool
  })
  const createLeak = (id, fields) =>
    createFinding({
      kind: 'pool-leak',
      fingerprint: 'leak',
      durationMs: 3_600_000,
      request: createRequest('/a', { id }),
      pool,
      ...fields
    })
  const suspension = createFinding({ kind: 'pause', fingerprint: 'pause', durationMs: 3_600_000, delayedRequests: 0 })

  t.has(getFirst(call, starvation), { kind: 'pool-starvation', rank: 2, subject: 'Pool db' })
  t.has(getFirst(call, createLeak(1)), { kind: 'pool-leak' })
  t.has(getFirst(createFinding(), createLeak(1), suspension), { kind: 'block' })
  t.has(getFirst(starvation, createLeak(1)), { kind: 'pool-starvation' }, 'one leak does not starve a pool of four')
  t.has(getFirst(starvation, createLeak(1), createLeak(2)), { kind: 'pool-leak' }, 'two do')
  const otherPool = { pool: { ...pool, name: 'cache' } }
  t.has(getFirst(starvation, createLeak(1, otherPool), createLeak(2, otherPool)), { kind: 'pool-starvation' })
  t.has(getFirst(createFinding({ fingerprint: 'crowded', delayedRequests: 50 }), createFinding({ durationMs: 900 })), {
    rank: 2
  })

  t.has(getFirst(call, createFinding(), starvation, createBusySummary()), { kind: 'busy-loop' })
  const blocks = createRepeats({ count: 450, totalMs: 45_000, lastTime: START + 59_000, delayedRequests: 15_000 })
  t.has(getFirst(blocks, createBusySummary()), { kind: 'block' }, 'a loop that is busy with blocks')
  t.match(
    getFirst(createBusySummary({ gc: { count: 9000, totalMs: 20_000 } })).advice,
    /^Garbage collection took 40% .*semi-space/
  )
})

t.test('summaries are reported even if another record is unreadable, and the title says so', async (t) => {
  const input = formatLog([createSummary([createRouteRow('/a', 600, 10)]), createFinding()]).slice(0, -90)
  t.match(await runCli(['report'], { input }), {
    code: 0,
    stdout: /^No findings could be read\.\nLoop utilization was 10%/,
    stderr: /^Skipped 1 damaged record at line 2/
  })
})
