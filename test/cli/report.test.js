const { readFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const {
  START,
  createAlert,
  createRequest,
  createFinding,
  createFrame,
  formatLog,
  createRepeats
} = require('../../fixtures/logs/records')
const { getReport, runCli } = require('./run')

const getRows = ({ problems }) => problems.map(({ fingerprint, count, totalMs }) => [fingerprint, count, totalMs])
const createHang = (durationMs, fields) => createFinding({ kind: 'hang', fingerprint: 'stuck', durationMs, ...fields })
const createLoginBlock = (fields) =>
  createFinding({ fingerprint: 'login', request: createRequest('/login', { method: 'POST' }), ...fields })

t.test('the text gives route, cause, figures, line and advice, costliest first', async (t) => {
  const input = formatLog([
    createLoginBlock({
      durationMs: 700,
      delayedRequests: 0,
      origin: createFrame('hash', 'src/auth.js', 31),
      call: 'crypto.scryptSync'
    }),
    createFinding({ request: createRequest('/export', { id: 'req-9', traceId: 'abc' }) }),
    createRepeats(),
    createAlert(),
    createAlert({ state: 'resolved', time: START + 90_000, value: 3, culprits: [] })
  ])
  t.same(await runCli(['report'], { input }), {
    code: 0,
    stderr: '',
    stdout: `2 problems in 12 findings. The loop stalled for 1.7 s and delayed 7 requests.
2027-01-14 09:00:00 to 09:01:30 UTC · 1 process

Fix first: GET /export  block: CPU work  (problem 1)
     line     buildCsv (src/buildCsv.js:10)
     fix      Move it to a worker thread.

Event-loop stalls, by stalled time

  1. GET /export (handler)  block: CPU work
     total    1 s · 11 times · worst 150 ms · 7 requests delayed
     line     buildCsv (src/buildCsv.js:10)
     example  request req-9, trace abc
     fix      Move it to a worker thread.

  2. POST /login (handler)  block: crypto.scryptSync
     total    700 ms · 1 time · worst 700 ms · 0 requests delayed
     line     hash (src/auth.js:31)
     example  request req-1
     fix      Move it to a worker thread.

Alerts, latest last

  2027-01-14 09:00:00  lag  1 min 30 s  240 ms, threshold 100 ms  GET /export in buildCsv
`
  })
})

t.test('time that is not loop time ranks apart, and is not called stalled', async (t) => {
  const report = await getReport([
    createFinding({ kind: 'pool-leak', fingerprint: 'leak', durationMs: 3_600_000 }),
    createRepeats({ kind: 'socket-churn', fingerprint: 'churn' }),
    createFinding({ kind: 'pause', fingerprint: 'pause', durationMs: 60_000 }),
    createFinding()
  ])
  t.same(
    report.problems.map(({ rank, group, fingerprint }) => `${rank} ${group} ${fingerprint}`),
    ['1 stall export', '2 wait pause', '3 waste churn', '4 waste leak']
  )
  t.has(report, { stalledMs: 100, worstStallMs: 100, delayedRequests: 2 })
})

t.test('the line is that of the latest deploy, and the examples are the longest', async (t) => {
  const { problems } = await getReport([
    createFinding({ time: START + 9, durationMs: 1, origin: createFrame('buildCsv', 'src/csv.js', 99) }),
    ...[3, 8, 5, 7, 4, 6].map((n) => createFinding({ durationMs: n, request: createRequest('/export', { id: n }) }))
  ])
  t.equal(problems[0].origin.line, 99)
  t.strictSame(
    problems[0].examples.map(({ requestId }) => requestId),
    ['8', '7', '6', '5', '4']
  )
})

t.test('a hang that recovered counts once, as its block, in either order', async (t) => {
  const entries = [
    createHang(2000),
    createHang(4000, { time: START + 1 }),
    createFinding({ time: START - 3, durationMs: 5000 })
  ]
  for (const order of [entries, entries.toReversed()]) {
    const report = await getReport(order)
    t.same(getRows(report), [['export', 1, 5000]])
    t.match(report.problems[0].notes, [/^1 of these lasted long enough to be a hang/])
  }
})

t.test('a hang finds its block among held-back repeats, and when the logger leaves out the pid', async (t) => {
  const held = createRepeats({ time: START - 5000, totalMs: 4000, maxMs: 3000 })
  t.same(getRows(await getReport([createHang(2000), held])), [['export', 10, 4000]])
  const bare = { ...createFinding({ durationMs: 3000 }), pid: undefined, hostname: undefined }
  t.same(getRows(await getReport([createHang(2000), bare])), [['export', 1, 3000]])
})

t.test('a hang that ended in a kill counts with its longest duration', async (t) => {
  const report = await getReport([
    createHang(2000),
    createHang(8000),
    createHang(4000, { time: START - 1 }),
    { ...createFinding({ fingerprint: 'other-host', durationMs: 7000 }), hostname: 'api-2' },
    createFinding({ fingerprint: 'later', time: START + 60_000, durationMs: 6000 }),
    createRepeats({ fingerprint: 'short' })
  ])
  t.same(getRows(report)[0], ['stuck', 1, 8000])
  t.match(report.problems[0].notes, [/no recovery/])
})

t.test('a synchronous call that is also a block counts once', async (t) => {
  const call = { cause: 'sync-io', call: 'fs.readFileSync' }
  const report = await getReport([
    createFinding({ ...call, fingerprint: 'block', durationMs: 300 }),
    createFinding({ ...call, kind: 'sync-io', fingerprint: 'call', durationMs: 300 }),
    createRepeats({ ...call, kind: 'sync-io', fingerprint: 'call', totalMs: 50, request: createRequest('/b') }),
    createFinding({ ...call, kind: 'sync-io', fingerprint: 'elsewhere', origin: createFrame('load'), durationMs: 60 })
  ])
  t.equal(report.stalledMs, 410)
  t.match(report.problems, [
    { fingerprint: 'block', stalledMs: 300 },
    { fingerprint: 'elsewhere', stalledMs: 60 },
    {
      fingerprint: 'call',
      count: 10,
      totalMs: 50,
      stalledMs: 50,
      subject: 'Several routes',
      notes: ['GET /b, GET /export', /^Another 300 ms in this call counts with the stalls/]
    }
  ])
})

t.test('a returned connection is no second leak, and a deadlock is pointed out', async (t) => {
  const leak = { kind: 'pool-leak', fingerprint: 'leak', durationMs: 30_000 }
  const pool = { name: 'db', limit: 5, used: 5, idle: 0, waiting: 9 }
  const { problems } = await getReport([
    createFinding(leak),
    createFinding({ ...leak, fingerprint: 'back', durationMs: 45_000, returned: true }),
    createRepeats({ kind: 'pool-leak', fingerprint: 'back', count: 2 }),
    createFinding({ ...leak, fingerprint: 'leaked-before-this-log', request: createRequest('/old'), returned: true }),
    createRepeats({
      kind: 'pool-leak',
      fingerprint: 'all-before-this-log',
      request: createRequest('/older'),
      returned: true
    }),
    createFinding({ kind: 'pool-starvation', fingerprint: 'db', request: undefined, pool, deadlock: true })
  ])
  t.equal(problems.length, 2)
  t.match(problems, [
    { subject: 'Pool db', pool, notes: [/is a deadlock/] },
    { count: 1, totalMs: 45_000, notes: ['1 connection came back later.'] }
  ])
})

t.test('what the plugin held back under "other" counts, kind by kind', async (t) => {
  const other = { fingerprint: 'other', request: undefined, origin: undefined }
  const report = await getReport([createRepeats(other), createRepeats({ ...other, kind: 'pool-leak' })])
  t.match(report, { findings: 20, stalledMs: 900, problems: [{ subject: 'Various' }, { subject: 'Various' }] })
})

t.test('filters', async (t) => {
  const saturation = { kind: 'saturation', fingerprint: 'busy', request: undefined }
  const entries = [
    createFinding(),
    createLoginBlock({ time: START + 60_000, durationMs: 200 }),
    createFinding({ ...saturation, durationMs: 300, routes: [{ method: 'POST', route: '/login', share: 0.8 }] }),
    createRepeats(saturation),
    createAlert(),
    createAlert({ state: 'resolved', time: START + 1000 })
  ]
  const getFilteredRows = async (...args) => {
    const { problems, alerts } = await getReport(entries, ...args)
    return [...problems.map(({ fingerprint, count }) => `${fingerprint} ${count}`), ...alerts.map(({ name }) => name)]
  }
  t.same(await getFilteredRows('--route', '/export'), ['export 1', 'lag'])
  t.same(await getFilteredRows('--route', 'POST /login'), ['busy 11', 'login 1', 'lag'])
  t.same(await getFilteredRows('--since', '2027-01-14 09:01:00'), ['login 1'])
  t.same(await getFilteredRows('--until', '2027-01-14T10:01+01:00'), ['busy 11', 'export 1', 'lag'])
  t.match((await getReport(entries, '--route', 'GET /login')).warnings, [/filters left out all 13 logged findings/])

  const byAge = [createFinding({ time: Date.now() - 3 * 3_600_000 }), createLoginBlock({ time: Date.now() })]
  t.same(getRows(await getReport(byAge, '--since', '2h')), [['login', 1, 100]])
})

t.test('past the limit on problems no time is lost, and a late costly problem keeps its row', async (t) => {
  const cheap = Array.from({ length: 2500 }, (_, n) => createFinding({ fingerprint: `cheap-${n}`, durationMs: 60 }))
  const report = await getReport([...cheap.slice(0, 1500), createLoginBlock({ durationMs: 900 }), ...cheap.slice(1500)])
  t.has(report, { findings: 2501, stalledMs: 2500 * 60 + 900 })
  t.ok(report.problems.length <= 1000)
  t.match(report.problems.slice(0, 2), [{ subject: 'Various' }, { fingerprint: 'login' }])
  t.match(report.warnings, [/over 1,000 problems/])
})

t.test('past the limits on hangs and alerts, the report says so', async (t) => {
  const times = Array.from({ length: 10_001 }, (_, n) => START + n * 10_000)
  const report = await getReport(
    times.flatMap((time) => [createHang(2000, { time }), createAlert({ time, since: time })])
  )
  t.equal(report.findings, 5000)
  t.equal(report.alerts.length, 10_000)
  t.match(report.warnings, [/first 5,000 hangs/, /first 10,000 alerts/])
})

t.test('text from a log cannot control the terminal', async (t) => {
  const route = '/\x1b]0;title\x07\x9b2J\r\n\u202e/é日本'
  const input = formatLog([createFinding({ request: createRequest(route, { id: 'x'.repeat(100_000) }) })])
  const { stdout } = await runCli(['report'], { input })
  t.match(stdout, 'GET /\\u001b]0;title\\u0007\\u009b2J\\u000d\\u000a\\u202e/é日本')
  t.match(stdout, /request x{500}…\n/)
  const json = (await runCli(['report', '--json'], { input })).stdout
  t.notMatch(json.replaceAll('\n', ''), /[\p{Cc}\u202e]/u)
  t.equal(JSON.parse(json).problems[0].request.route, route)
})

t.test('the page is one file with the notices of its libraries, and stays small', async (t) => {
  const cwd = t.testdir()
  const createStack = (n) => Array.from({ length: 40 }, (_, depth) => createFrame(`step${n}_${depth}`))
  const entries = Array.from({ length: 3000 }, (_, n) =>
    createFinding({ fingerprint: `${n % 300}`, stack: createStack(n) })
  )
  const result = await runCli(['report', '--html', 'out.html'], { cwd, input: formatLog(entries) })
  t.match(result, { code: 0, stdout: /And 290 more/, stderr: 'Wrote out.html' })
  const page = readFileSync(join(cwd, 'out.html'), 'utf8')
  t.ok(Buffer.byteLength(page) < 5e6)
  for (const library of ['uplot', 'd3-flame-graph', 'd3-selection']) {
    t.ok(new RegExp(`^${library} [\\d.]+\n\n.*(License|Copyright)`, 'm').test(page), library)
  }
})

t.test('a page that cannot be written is an error that names the cause', async (t) => {
  const cwd = t.testdir({ 'taken.html': {} })
  const writePage = (path) => runCli(['report', '--html', path], { cwd, input: formatLog([createFinding()]) })
  t.match(await writePage('no/out.html'), { code: 1, stderr: 'Cannot write no/out.html: no such file or directory.' })
  t.match(await writePage('taken.html'), { code: 1, stderr: /Cannot write taken.html: .*directory/ })
})
