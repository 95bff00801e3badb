const { writeFileSync } = require('node:fs')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { getVerdict } = requireInternal('cli/report/compare/verdict')
const EXPORTS = require('../../fixtures/logs/exports')
const {
  START,
  createRequest,
  createFinding,
  createFrame,
  formatLog,
  createRepeats,
  createRouteRow,
  createSummary
} = require('../../fixtures/logs/records')
const { fc, assertProperty } = require('../support/property')
const { readReport } = require('./aggregate')
const { RELEASED_LOG, runCli } = require('./run')

const MINUTE = 60_000
const createIdentity = (name) => ({ fingerprint: name, request: createRequest(`/${name}`), origin: createFrame(name) })
const createStalls = (name, count, eachMs = 100, fields = {}) =>
  createRepeats({ ...createIdentity(name), count, totalMs: count * eachMs, maxMs: eachMs, ...fields })
/** The app's own lines give the log its period. */
const formatTimedLog = (minutes, entries) =>
  formatLog([{ level: 30 }, ...entries, { level: 30, time: START + minutes * MINUTE }])

const directory = t.testdir()
function runComparison(before, after, ...args) {
  writeFileSync(`${directory}/before.log`, before)
  return runCli(['report', '--against', 'before.log', ...args], { cwd: directory, input: after })
}
const getComparison = async (before, after, ...args) =>
  (args.length > 0
    ? JSON.parse((await runComparison(before, after, '--json', ...args)).stdout)
    : await readReport(after, before)
  ).comparison

async function getChanges(...args) {
  const comparison = await getComparison(...args)
  return ['new', 'worse', 'better', 'fixed', 'same'].flatMap((status) =>
    comparison[status].map(({ subject, uncertain }) => `${status}${uncertain ? '?' : ''} ${subject}`)
  )
}

const BEFORE = formatTimedLog(
  60,
  ['gone', 'steady', 'frequent', 'longer', 'rarer']
    .map((name) => createStalls(name, 120))
    .concat(createStalls('rare', 2))
)
const AFTER = formatTimedLog(10, [
  createStalls('steady', 20),
  createStalls('frequent', 60),
  createStalls('longer', 20, 200),
  createStalls('rarer', 4),
  createStalls('fresh', 1)
])
const EXPECTED = [
  'new GET /fresh',
  'worse GET /frequent',
  'worse GET /longer',
  'better GET /rarer',
  'fixed GET /gone',
  'fixed? GET /rare',
  'same GET /steady'
]

t.test('it compares rates, so periods may differ in length', async (t) => {
  t.same(await getChanges(BEFORE, AFTER), EXPECTED)
  t.has((await getComparison(BEFORE, AFTER)).worse[0], {
    rank: 1,
    before: { count: 120, totalMs: 12_000, countPerHour: 120, msPerHour: 12_000 },
    after: { count: 60, totalMs: 6000, countPerHour: 360, msPerHour: 36_000 }
  })
  const { stdout, code } = await runComparison(BEFORE, AFTER)
  t.equal(code, 0)
  t.match(stdout, '1 fixed, 1 perhaps fixed, 1 new, 2 worse, 1 better, 1 about the same.')
  t.match(
    stdout,
    /worse {2}GET \/frequent.*\n.*\n +before +200 ms per minute \(120 × 100 ms\)\n +after +600 ms per minute/
  )
  t.match(stdout, /perhaps fixed {2}GET \/rare[^]*too short to be sure.* due 0\.3 times/)
})

t.test('an export has the period of its log', async (t) => {
  for (const name of ['aws logs filter-log-events', 'gcloud logging read', 'logcli -o jsonl', 'CSV']) {
    const { after } = await getComparison(BEFORE, EXPORTS[name](AFTER.trimEnd().split('\n')))
    t.same(after.period, { from: START, to: START + 10 * MINUTE }, name)
  }
  const withData = AFTER + formatLog([{ level: 30, booking: { time: START + 9e9 } }])
  t.equal((await getComparison(BEFORE, withData)).after.period.to, START + 10 * MINUTE, "a time in the app's data")
})

t.test('--fail-on', async (t) => {
  const worse = formatTimedLog(10, [createStalls('frequent', 60)])
  const paused = formatTimedLog(10, [createFinding({ kind: 'pause', fingerprint: 'pause', request: undefined })])
  const runWithLevel = (after, level) => runComparison(BEFORE, after, '--fail-on', level)
  t.match(await runWithLevel(AFTER, 'new'), { code: 1, stdout: /Against the earlier/, stderr: 'found 1 new problem.' })
  t.match(await runWithLevel(AFTER, 'worse'), { code: 1, stderr: 'found 1 new problem and 2 worse problems.' })
  t.match(await runWithLevel(worse, 'new'), { code: 0 })
  t.match(await runWithLevel(worse, 'worse'), { code: 1 })
  t.match(await runWithLevel(BEFORE, 'worse'), { code: 0 })
  t.match(await runWithLevel(paused, 'worse'), { code: 0 })
  t.match(await runWithLevel(formatTimedLog(10, []), 'worse'), {
    code: 0,
    stdout: '5 fixed',
    stderr: /does not show that it ran/
  })
  for (const input of ['', Buffer.from(AFTER, 'utf16le')]) {
    t.match(await runWithLevel(input, 'new'), { code: 1, stderr: /cannot pass --fail-on/ })
  }
})

t.test('one log is compared across a deploy with --since', async (t) => {
  const later = { time: START + 31 * MINUTE, lastTime: START + 32 * MINUTE }
  const whole = formatTimedLog(60, [createStalls('gone', 9), createStalls('fresh', 9, 100, later)])
  t.same(await getChanges(whole, whole, '--since', '2027-01-14T09:30'), ['new GET /fresh', 'fixed GET /gone'])
})

t.test('problems pair up when every fingerprint has changed', async (t) => {
  const redeployed = RELEASED_LOG.replaceAll('"fingerprint":"', '"fingerprint":"new')
    .replaceAll('/srv/shop/', '/opt/v2/')
    .replace(/"line":(\d+)/g, '"line":1$1')
  t.same(await getChanges(RELEASED_LOG, redeployed), [
    'same GET /accounts/:id/statement',
    'same GET /login',
    'same GET /search',
    'same Pool db'
  ])
})

t.test('a problem pairs with what a later release knows of it, and with nothing else', async (t) => {
  const getPairs = (before, ...after) =>
    getChanges(
      formatTimedLog(10, [createStalls('a', 20, 100, before)]),
      formatTimedLog(
        10,
        after.map((fields, n) => createStalls('a', 20 / after.length, 100, { fingerprint: `${n}`, ...fields }))
      )
    )
  t.same(await getPairs({}, { operation: 'Feed' }, { operation: 'Search' }), ['same GET /a'])
  t.same(await getPairs({}, { fingerprint: 'a' }, {}), ['same GET /a'], 'both releases in one log')
  t.same(await getPairs({ request: undefined }, { request: undefined, operation: 'mail' }), ['same job "mail"'])
  t.same(await getPairs({ origin: undefined }, {}), ['same GET /a'])
  t.same(await getPairs({}, { cause: 'microtasks' }), ['same GET /a'])
  t.same(await getPairs({}, { request: createRequest('/a', { uncertain: true }) }), ['same Unknown request'])
  t.same(await getPairs({}, { origin: createFrame('other', 'src/a.js') }), ['new GET /a', 'fixed GET /a'])
  t.same(await getPairs({}, { request: createRequest('/b') }), ['new GET /b', 'fixed GET /a'])
  t.same(await getPairs({ operation: 'Feed' }, { operation: 'Search' }), ['new GET /a "Search"', 'fixed GET /a "Feed"'])
})

t.test('files of one name in different directorys are different problems', async (t) => {
  const createJobStalls = (directory) =>
    createStalls(directory, 20, 100, { request: undefined, origin: createFrame('run', `/app/${directory}/index.js`) })
  t.same(
    await getChanges(
      formatTimedLog(10, [createJobStalls('users')]),
      formatTimedLog(10, [createJobStalls('users'), createJobStalls('orders')])
    ),
    ['new Background work', 'same Background work']
  )
})

t.test('calls that no longer block are better, not new', async (t) => {
  const call = { call: 'fs.readFileSync', cause: 'sync-io' }
  const createCalls = (eachMs) => createStalls('a', 20, eachMs, { ...call, kind: 'sync-io', fingerprint: 'call' })
  const before = formatTimedLog(10, [createStalls('a', 20, 100, call), createCalls(90)])
  t.same(await getChanges(before, formatTimedLog(10, [createCalls(2)])), ['better GET /a', 'fixed GET /a'])
  t.same(await getChanges(before, formatTimedLog(10, [])), ['fixed GET /a'])
})

t.test('verdicts', async (t) => {
  const observation = fc
    .tuple(fc.integer({ min: 1, max: 300 }), fc.integer({ min: 1, max: 900 }), fc.integer({ min: 1000, max: 1e7 }))
    .map(([count, eachMs, exposure]) => ({ count, totalMs: count * eachMs, exposure }))
  const opposite = { worse: 'better', better: 'worse', same: 'same' }
  assertProperty(t, 'swapping the logs gives the opposite', observation, observation, fc.boolean(), (a, b, byCount) => {
    return getVerdict(a, b, byCount) === opposite[getVerdict(b, a, byCount)]
  })
  assertProperty(t, 'more of the same is the same', observation, fc.integer({ min: 1, max: 50 }), (a, times) => {
    return (
      getVerdict(a, { count: a.count * times, totalMs: a.totalMs * times, exposure: a.exposure * times }) === 'same'
    )
  })
  const createObservation = (count, eachMs) => ({ count, totalMs: count * eachMs, exposure: MINUTE })
  t.equal(getVerdict(createObservation(3, 100), createObservation(5, 110)), 'same')
  t.equal(getVerdict(createObservation(3, 100), createObservation(9, 100)), 'worse')
  t.equal(getVerdict(createObservation(1, 100), createObservation(1, 400)), 'worse')
  t.equal(getVerdict(createObservation(50, 0.05), createObservation(50, 0.2)), 'same')
})

t.test('a visible difference that is not significant is inconclusive, and names its library', async (t) => {
  const entries = [createStalls('a', 1, 100, { library: { package: 'marked' } })]
  const { stdout, code } = await runComparison(
    formatTimedLog(17, entries),
    formatTimedLog(1, entries),
    '--fail-on',
    'worse'
  )
  t.equal(code, 0)
  t.match(stdout, '0 better, 1 inconclusive, 0 about the same.')
  t.match(
    stdout,
    /inconclusive {2}GET \/a.*\n.*\n +library +marked\n +before +5.9 ms per minute.*\n +after +100 ms per minute/
  )
})

t.test('pauses are not compared', async (t) => {
  const paused = formatTimedLog(10, [createFinding({ kind: 'pause', fingerprint: 'pause', request: undefined })])
  t.same(await getChanges(paused, formatTimedLog(1, [])), [])
})

t.test("with summaries, a route's stalls are compared per request", async (t) => {
  const formatRun = (stallCount, requestCount, fields) =>
    formatTimedLog(1, [
      ...(stallCount > 0 ? [createStalls('a', stallCount, 100, fields)] : []),
      createSummary([
        createRouteRow('/b', 900, 1),
        ...(requestCount > 0 ? [createRouteRow('/a', requestCount, 1)] : [])
      ])
    ])
  const before = formatRun(20, 200)
  t.same(await getChanges(before, formatRun(200, 2000)), ['same GET /a'], 'ten times the traffic')
  t.same(await getChanges(before, formatRun(0, 200)), ['fixed GET /a'])
  t.same(await getChanges(before, formatRun(0, 0)), ['fixed? GET /a'], 'the route had no request')
  t.match(
    (await runComparison(before, formatRun(20, 40))).stdout,
    /worse[^]*10 s per 1,000 requests[^]*50 s per 1,000 requests/
  )
  const pastLastSummary = await getComparison(before, formatRun(40, 200, { lastTime: START + 2 * MINUTE }))
  t.equal(pastLastSummary.same[0].after.requests, undefined, 'findings after the last summary are compared by time')
})
