const pino = require('pino')
const { prettyFactory } = require('pino-pretty')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { createFinding } = requireInternal('analysis/create-finding')
const { Log } = requireInternal('reporters/log')
const { LINES_PER_FINGERPRINT, LINES_PER_WINDOW, MAX_REPEATS_RECORDS } = requireInternal('reporters/log-limit')
const { fc, assertProperty, ms } = require('../support/property')

function createLog() {
  const lines = []
  const log = new Log(pino({}, { write: (line) => lines.push(line) }), 'reqId')
  const getRecords = (key) => lines.map((line) => JSON.parse(line)[key]).filter(Boolean)
  return { log, lines, getRecords }
}

const createTestFinding = ({ kind = 'block', name = 'f', line = 1, durationMs = 60, ...fields }) =>
  createFinding({
    kind,
    cause: 'cpu',
    time: 1,
    durationMs,
    delayedRequests: 1,
    origin: { function: name, file: '/app/a.js', line },
    ...fields
  })

const findingFields = fc.record({
  kind: fc.constantFrom('block', 'sync-io'),
  name: fc.nat(300).map(String),
  durationMs: ms(900, 1),
  waitMs: fc.oneof(fc.constant(0), fc.nat(400))
})

assertProperty(
  t,
  'logged and suppressed findings add up to the input',
  fc.array(findingFields, { maxLength: 250, size: 'max' }),
  (inputs) => {
    const { log, getRecords } = createLog()
    let time = 0
    for (const input of inputs) {
      log.finding(createTestFinding(input))
      log.tick({ end: (time += input.waitMs * 3) })
    }
    log.flush()
    const sumField = (items, key) => items.reduce((total, item) => total + item[key], 0)
    const [logged, suppressed] = [getRecords('loopwatch'), getRecords('loopwatchRepeats')]
    const lostMs = sumField(inputs, 'durationMs') - sumField(logged, 'durationMs') - sumField(suppressed, 'totalMs')
    return logged.length + sumField(suppressed, 'count') === inputs.length && Math.abs(lostMs) < 0.01
  }
)

t.test('repeats are rate-limited, aggregated, and logged again in the next window', async (t) => {
  const { log, getRecords } = createLog()
  log.tick({ end: 0 })
  for (let index = 0; index < 10; index++) log.finding(createTestFinding({}))
  t.equal(getRecords('loopwatch').length, LINES_PER_FINGERPRINT)
  log.tick({ end: 60_000 })
  t.match(getRecords('loopwatchRepeats'), [
    { count: 7, totalMs: 420, maxMs: 60, fingerprint: createTestFinding({}).fingerprint }
  ])
  log.finding(createTestFinding({}))
  t.equal(getRecords('loopwatch').length, LINES_PER_FINGERPRINT + 1)
})

t.test('suppressed returns of leaked connections keep the `returned` flag', async (t) => {
  const { log, getRecords } = createLog()
  for (let index = 0; index < 10; index++)
    for (const returned of [undefined, true]) log.finding(createTestFinding({ kind: 'pool-leak', returned }))
  log.flush()
  t.strictSame(
    getRecords('loopwatchRepeats').map(({ returned }) => returned),
    [undefined, true]
  )
})

t.test("repeats give each route's share of their time", async (t) => {
  const { log, getRecords } = createLog()
  const [feed, job] = [{ method: 'POST', route: '/graphql', operation: 'Feed' }, { operation: 'export' }]
  const reportSaturation = (durationMs, ...routes) =>
    log.finding(createTestFinding({ kind: 'saturation', durationMs, routes }))
  for (let index = 0; index < LINES_PER_FINGERPRINT; index++) reportSaturation(1000, { ...feed, share: 1 })
  reportSaturation(1000, { ...feed, share: 0.8 }, { ...job, share: 0.1 })
  reportSaturation(3000, { ...feed, share: 0.2 }, { ...job, share: 0.7 })
  log.flush()
  t.strictSame(
    getRecords('loopwatchRepeats').map(({ routes }) => routes),
    [
      [
        { ...job, share: 0.55 },
        { ...feed, share: 0.35 }
      ]
    ]
  )
})

t.test('pino-pretty prints a few lines, and the JSON keeps the record', async (t) => {
  const { log, lines, getRecords } = createLog()
  const stack = Array.from({ length: 12 }, (_, line) => ({ function: 'f\u001b', file: '/app/a.js', line: line + 1 }))
  const deepFinding = createTestFinding({ stack, hotspots: [{ ms: 60, stack }] })
  for (let index = 0; index <= LINES_PER_FINGERPRINT; index++) log.finding(deepFinding)
  log.flush()
  const printed = lines.map(prettyFactory({ colorize: false })).map((text) => text.trimEnd().split('\n'))
  t.strictSame(
    printed.map(({ length }) => length),
    [5, 5, 5, 2]
  )
  t.match(printed[0], [
    /WARN.*blocked the event loop/,
    deepFinding.fingerprint,
    /in f\\u001b \(.*a.js:1\)/,
    /from .*a.js:2/
  ])
  t.strictSame(getRecords('loopwatch')[0], JSON.parse(JSON.stringify(deepFinding)))
})

t.test('the line count is bounded for 10,000 distinct problems', async (t) => {
  const { log, lines } = createLog()
  for (let index = 0; index < 10_000; index++) log.finding(createTestFinding({ name: `f${index}` }))
  log.flush()
  t.equal(lines.length, LINES_PER_WINDOW + MAX_REPEATS_RECORDS + 1)
})

const text = fc.oneof(
  fc.string(),
  fc
    .constantFrom('\u0001', '"', '語', 'a')
    .chain((char) => fc.constantFrom(60, 199, 400, 3000).map((length) => char.repeat(length)))
)
const frame = fc.record({ function: text, file: text.map((name) => `/${name}`), line: fc.nat() })

assertProperty(
  t,
  'a line stays under 8 KB',
  frame,
  fc.constantFrom(0, 3, 13),
  text,
  text,
  (origin, depth, id, route) => {
    const { log, lines } = createLog()
    const stack = Array(depth).fill(origin)
    const largeFinding = createTestFinding({
      origin,
      stack,
      routes: Array.from({ length: 10 }, (_, index) => ({ method: 'GET', route, operation: id + index, share: 0.1 })),
      hotspots: Array(5).fill({ ms: 1, stack }),
      request: { id, method: 'GET', route, phase: 'handler' }
    })
    for (let index = 0; index <= LINES_PER_FINGERPRINT; index++) log.finding(largeFinding)
    log.flush()
    return lines.length === LINES_PER_FINGERPRINT + 1 && lines.every((line) => Buffer.byteLength(line) < 8192)
  }
)
