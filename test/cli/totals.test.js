const t = require('tap')
const {
  START,
  createRequest,
  createFinding,
  createFrame,
  formatLog,
  createRepeats
} = require('../../fixtures/logs/records')
const { RELEASED_LOG, getReport, runCli } = require('./run')

const POOL = { name: 'db', limit: 5, used: 5, idle: 0, waiting: 9 }
const STARVED = { kind: 'pool-starvation', fingerprint: 'db', cause: undefined, request: undefined, origin: undefined }
const createHolders = (shares) => Object.entries(shares).map(([route, share]) => ({ method: 'GET', route, share }))
const createWait = (startMs, durationMs, fields) =>
  createFinding({ ...STARVED, time: START + startMs, durationMs, pool: POOL, stack: undefined, ...fields })
const formatOffset = (ms) => new Date(START + ms).toISOString()
const getFirstProblem = async (...args) => (await getReport(...args)).problems[0]

t.test('a log of the released version gets the totals that its process measured', async (t) => {
  const report = await getReport(RELEASED_LOG)
  t.strictSame(
    report.problems.map(({ subject, kind, count, totalMs }) => [subject, kind, count, totalMs]),
    [
      ['GET /accounts/:id/statement', 'block', 3, 2559.1],
      ['GET /login', 'block', 6, 1511.7],
      ['GET /search', 'block', 4, 971.2],
      ['Pool db', 'pool-starvation', 1, 20_004.1]
    ]
  )
  const starved = report.problems[3]
  t.equal(starved.delayedRequests, 1)
  t.equal(starved.estimated, undefined)
  t.ok(Math.abs(starved.lastTime - starved.firstTime - 20_004) < 5, 'it is seen until it ends')
  t.same(starved.routes, createHolders({ '/reports': 0.75, '/exports': 0.25 }))
  t.match(
    (await runCli(['report'], { input: RELEASED_LOG })).stdout,
    'holders  GET /reports 75%, GET /exports 25% (known for 2.1 s of the time)'
  )
})

t.test('waits count once in each process, in any order', async (t) => {
  const entries = [
    createWait(0, 100),
    createWait(1, 1100),
    createWait(0, 2100),
    createWait(9000, 300),
    { ...createWait(0, 500), pid: 8 }
  ]
  for (const order of [entries, entries.toReversed()]) {
    t.has(await getFirstProblem(order), {
      count: 3,
      totalMs: 2900,
      worstMs: 2100,
      delayedRequests: 6,
      lastTime: START + 9300
    })
  }
  const threads = entries.map((entry) => ({
    ...entry,
    loopwatch: { ...entry.loopwatch, kind: 'threadpool-starvation' }
  }))
  t.has(await getFirstProblem(threads), { count: 3, totalMs: 2900 })
})

t.test('a starvation stays one across the batches in which waits are joined', async (t) => {
  const entries = Array.from({ length: 45_000 }, (_, n) => createWait(n * 1000, 1500))
  const problem = await getFirstProblem(entries)
  t.same([problem.count, problem.totalMs, problem.estimated], [1, 45_000_500, undefined])
  t.equal((await getFirstProblem([...entries, createWait(-9000, 100)])).estimated, true)
})

t.test('a wait whose start a block has moved is still one wait', async (t) => {
  t.has(await getFirstProblem([createWait(0, 120), createWait(300, 1100), createWait(300, 2100)]), {
    count: 1,
    totalMs: 2220
  })
})

t.test('a repeats record of several waits is an estimate, and no longer than its period', async (t) => {
  const createWaitRepeats = (fields, logTime) => ({
    ...createRepeats({ ...STARVED, ...fields }),
    time: START + logTime
  })
  const steady = createWaitRepeats({ lastTime: START + 9000, count: 10, totalMs: 30_000, maxMs: 3000 }, 12_000)
  t.has(await getFirstProblem([steady]), { subject: 'A connection pool', count: 1, totalMs: 12_000, estimated: true })
  const apart = createWaitRepeats({ lastTime: START + 8000, count: 3, totalMs: 600, maxMs: 200 }, 10_000)
  t.has(await getFirstProblem([apart]), { count: 3, totalMs: 600 })
  // The last four reports of a wait of 20 s, and a short wait after it.
  const tail = createWaitRepeats({ lastTime: START + 24_000, count: 5, totalMs: 74_200, maxMs: 20_000 }, 26_000)
  t.has(await getFirstProblem([createWait(0, 1000), tail]), { count: 2, totalMs: 20_200 })
})

t.test('holders are weighted by the time that they kept others waiting', async (t) => {
  const { routes, routesMs } = await getFirstProblem([
    createWait(0, 1000, { routes: createHolders({ '/major': 1 }) }),
    createWait(0, 2000, { routes: createHolders({ '/minor': 1 }) }),
    ...[1, 2, 3, 4].map((n) => createWait(n * 5000, 1500, { routes: createHolders({ '/major': 1 }) }))
  ])
  t.same([routes, routesMs], [createHolders({ '/major': 0.75, '/minor': 0.25 }), 8000])
})

t.test('a repeats record that straddles --since or --until is split between the two sides', async (t) => {
  const entries = [createRepeats({ lastTime: START + 9000, delayedRequests: 10 })]
  t.has(await getFirstProblem(entries, '--since', formatOffset(2500)), {
    count: 7,
    totalMs: 630,
    delayedRequests: 7,
    estimated: true
  })
  t.has(await getFirstProblem(entries, '--until', formatOffset(2500)), {
    count: 3,
    totalMs: 270,
    lastTime: START + 2090
  })
  t.equal((await getFirstProblem(entries, '--since', formatOffset(0))).estimated, undefined)
  t.match(
    (await runCli(['report', '--since', formatOffset(2500)], { input: formatLog(entries) })).stdout,
    'total    ≈ 630 ms'
  )
})

t.test('a repeats record follows its problem through --route, even if it comes first', async (t) => {
  const busy = { kind: 'saturation', fingerprint: 'busy', request: undefined }
  const entries = [createRepeats(busy), createFinding({ ...busy, routes: createHolders({ '/a': 1 }) })]
  t.equal((await getReport(entries, '--route', '/a')).findings, 11)
  t.equal((await getReport(entries, '--route', '/b')).findings, 0)
})

t.test('calls that make up a stall are not ranked again', async (t) => {
  const call = { call: 'fs.readFileSync', cause: undefined }
  const calls = { ...call, kind: 'sync-io', fingerprint: 'call', advice: 'Use readFile.' }
  const getRows = async (entries) =>
    (await getReport(entries)).problems.map(({ kind, totalMs }) => `${kind} ${totalMs}`)
  const inCaller = createFinding({ ...call, cause: 'sync-io', origin: createFrame('handler'), durationMs: 300 })
  t.same(await getRows([inCaller, createFinding({ ...calls, durationMs: 250 })]), ['block 300'])

  const saturation = createFinding({ ...call, kind: 'saturation', request: undefined, durationMs: 1000 })
  const saturated = [saturation, createRepeats({ ...calls, count: 450, maxMs: 3 })]
  t.same(await getRows(saturated), ['saturation 1000'])
  t.match((await getFirstProblem(saturated)).notes, ['It includes 900 ms in fs.readFileSync. Use readFile.'])

  const hashing = createFinding({ call: 'crypto.scryptSync', durationMs: 300 })
  t.same(await getRows([hashing, createFinding({ ...calls, durationMs: 5 })]), ['block 300', 'sync-io 5'])
})

t.test('operations, jobs, bursts and libraries are named, and can be filtered', async (t) => {
  const graphql = createRequest('/graphql', { method: 'POST' })
  const library = { package: 'marked', function: 'parse' }
  const entries = [
    createFinding({
      fingerprint: 'feed',
      request: graphql,
      operation: 'Feed',
      library
    }),
    createRepeats({ fingerprint: 'feed', request: graphql, operation: 'Feed', library }),
    createFinding({
      fingerprint: 'job',
      request: undefined,
      operation: 'export\x1b',
      durationMs: 800,
      origin: { ...createFrame('zip'), approximate: true }
    }),
    createFinding({
      fingerprint: 'burst',
      cause: 'burst',
      request: undefined,
      routes: [{ operation: 'mail', share: 0.5 }]
    })
  ]
  const { stdout } = await runCli(['report'], { input: formatLog(entries) })
  t.match(stdout, /1\. POST \/graphql "Feed" \(handler\)[^]*library {2}marked \(parse\)/)
  t.match(stdout, /2\. job "export\\u001b"[^]*at or below zip/)
  t.match(stdout, /3\. Many requests {2}block: a burst[^]*routes {3}job "mail" 50%/)
  const getFingerprints = async (name) =>
    (await getReport(entries, '--route', name)).problems.map(({ fingerprint }) => fingerprint)
  for (const name of ['Feed', '/graphql', 'POST /graphql', 'POST /graphql "Feed"'])
    t.same(await getFingerprints(name), ['feed'])
  for (const name of ['mail', 'job "mail"']) t.same(await getFingerprints(name), ['burst'])
  t.same(await getFingerprints('job'), [])
})

t.test("an uncertain request is no culprit, and is not in its route's totals", async (t) => {
  const request = createRequest('/export', { uncertain: true })
  const entries = [createFinding(), createFinding({ request, durationMs: 500 }), createRepeats({ request })]
  const { problems } = await getReport(entries)
  t.match(problems, [
    { subject: 'Unknown request', totalMs: 1400, notes: [/context of GET \/export, but may only have inherited/] },
    { subject: 'GET /export', totalMs: 100 }
  ])
  t.same([problems[0].request, problems[0].examples[0].requestId], [undefined, undefined])
  t.equal((await getReport(entries, '--route', '/export')).stalledMs, 100)
})

t.test('a healthy service is told from one that never ran the plugin', async (t) => {
  const input = formatLog([{ loopwatchStarted: { version: 1, time: START } }, {}])
  t.same(await runCli(['report'], { input }), {
    code: 0,
    stdout: 'No findings. The plugin was watching: the log shows 1 start.\n',
    stderr: ''
  })
  t.match(
    (await runCli(['report'], { input: formatLog([{}]) })).stderr,
    /does not show that it ran.*version 0\.1 logs none/
  )
})

t.test('lines that the plugin dropped are counted in a warning', async (t) => {
  const report = await getReport([{ ...createFinding({ kind: 'hang' }), loopwatchDropped: 3 }, { loopwatchDropped: 4 }])
  t.match(report, { findings: 1, warnings: [/dropped 7 lines.*too low/] })
})
