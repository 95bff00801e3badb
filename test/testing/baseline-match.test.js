const { cpSync, existsSync, readFileSync, writeFileSync } = require('node:fs')
const { join } = require('node:path')
const { assertNoBlocking } = require('fastify-loopwatch/testing')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { Baseline } = requireInternal('testing/baseline')
const { readEntries } = requireInternal('testing/baseline-file')
const { compute } = require('../../fixtures/testing/node_modules/cpu-library')
const { FIXTURES } = require('../support/app')
const { fc, assertProperty } = require('../support/property')
const { guardRequest, createApp, getRejection, summarizeFindings } = require('./support')

t.setTimeout(300_000)

async function updateBaseline(app, baseline, test) {
  process.env.LOOPWATCH_UPDATE_BASELINE = '1'
  try {
    await assertNoBlocking(app, test, { baseline })
  } finally {
    delete process.env.LOOPWATCH_UPDATE_BASELINE
  }
}

const requestAll = (app, urls) => async () => {
  for (const url of urls) await app.inject(url)
}

function newWork() {
  return compute(80) > 0
}

t.test('an entry matches only its own operation, function and duration', async (t) => {
  const baseline = join(t.testdir(), 'baseline.json')
  const resolve = ({ query }) => (query.new ? newWork() : compute(Number(query.ms ?? 70)) > 0)
  const app = createApp(t, { '/graphql': resolve }, { operation: ({ query }) => query.name })
  const createJob = (name) => () => app.loopwatch.run(name, () => existsSync(__filename))
  await updateBaseline(app, baseline, () => app.inject('/graphql?name=Items').then(createJob('export')))
  t.match(readEntries(baseline), [
    { operation: 'export', kind: 'sync-io' },
    { route: 'GET /graphql', operation: 'Items', function: 'resolve', package: 'cpu-library', ms: Number }
  ])
  const getMessage = async (query) => (await guardRequest(app, `/graphql?${query}`, { baseline }))?.message
  t.equal(await getMessage('name=Items&ms=140'), undefined, 'a runner at half the speed')
  t.match(await getMessage('name=Orders'), 'GET /graphql "Orders"\n')
  t.match(await getMessage('name=Items&new=1'), ', in newWork')
  const grownMs = readEntries(baseline)[1].ms * 6
  t.match(await getMessage(`name=Items&ms=${grownMs}`), /, up from \d+ ms in the baseline/)
  await t.resolves(assertNoBlocking(app, createJob('export'), { baseline }))
  t.match(await getRejection(assertNoBlocking(app, createJob('import'), { baseline })), { message: 'job "import"' })

  const before = readFileSync(baseline, 'utf8')
  await updateBaseline(app, baseline, () => app.inject('/graphql?name=Items&ms=100'))
  t.equal(readFileSync(baseline, 'utf8'), before, 'an update keeps an ms that is within the growth limit')
  await updateBaseline(app, baseline, () => app.inject(`/graphql?name=Items&ms=${grownMs}`))
  t.equal(readEntries(baseline).length, 2)
  t.ok(readEntries(baseline)[1].ms > grownMs * 0.7, 'and raises one that is exceeded')
})

t.test('a version 1 file is read completely, and an update migrates it', async (t) => {
  const directory = t.testdir()
  cpSync(join(FIXTURES, 'testing/version-1'), directory, { recursive: true })
  const baseline = join(directory, 'baseline.txt')
  const { routes, URLS } = require(join(directory, 'app.js'))
  const app = createApp(t, {})
  routes(app, compute)
  const [original, originalEntries] = [readFileSync(baseline, 'utf8'), readEntries(baseline)]
  t.strictSame(originalEntries, JSON.parse(original).entries)
  await t.resolves(assertNoBlocking(app, requestAll(app, URLS), { baseline }))
  t.equal(readFileSync(baseline, 'utf8'), original, 'reading changes nothing')

  await updateBaseline(app, baseline, requestAll(app, ['/settings']))
  t.match(JSON.parse(readFileSync(baseline, 'utf8')), { version: 2 })
  t.strictSame(readEntries(baseline), originalEntries, 'an update keeps the entries that it did not match')
  await updateBaseline(app, baseline, requestAll(app, URLS))
  t.strictSame(
    readEntries(baseline).map(({ route, function: name, package: library, ms }) => [route, name, library, ms > 0]),
    [
      ['(hook)', 'checkMaintenance', undefined, false],
      ['GET /library', undefined, 'cpu-library', true],
      ['GET /report', 'renderReport', 'cpu-library', true],
      ['GET /settings', 'loadSettings', undefined, false]
    ]
  )
  await t.resolves(assertNoBlocking(app, requestAll(app, [...URLS, '/private/new']), { baseline }), 'a new route')
  const grownMs = readEntries(baseline)[2].ms * 6
  t.strictSame(summarizeFindings(await guardRequest(app, `/report?ms=${grownMs}`, { baseline })), ['block /report'])
})

t.test('a version 2 file of release 0.2.0 is read completely, and still matches', async (t) => {
  const directory = t.testdir()
  cpSync(join(FIXTURES, 'testing/version-1/app.js'), join(directory, 'app.js'))
  cpSync(join(FIXTURES, 'testing/version-2'), directory, { recursive: true })
  const baseline = join(directory, 'baseline.txt')
  const { routes, URLS } = require(join(directory, 'app.js'))
  const app = createApp(t, {})
  routes(app, compute)
  const original = readFileSync(baseline, 'utf8')
  t.match(JSON.parse(original), { version: 2, entries: { length: 4 } })
  t.strictSame(readEntries(baseline), JSON.parse(original).entries)
  const unmatched = await getRejection(assertNoBlocking(app, requestAll(app, URLS)))
  t.equal(unmatched.findings.length, URLS.length, 'every route fails without the baseline')
  await updateBaseline(app, baseline, requestAll(app, URLS))
  t.equal(readFileSync(baseline, 'utf8'), original, 'an update finds nothing to add')
})

const directory = t.testdir()
const createFrame = (name) => ({ function: name, file: join(directory, 'app.js'), line: 1 })
const createPackageFrame = (name) => ({
  function: 'run',
  file: join(directory, 'node_modules', name, 'index.js'),
  line: 1
})

/** @param parts The milliseconds in each stack. */
const createBlock = ({ origin, library, durationMs = 100 }, ...parts) => ({
  finding: {
    kind: 'block',
    request: { method: 'GET', route: '/', phase: 'handler' },
    origin: origin && createFrame(origin),
    library: library && { package: library },
    durationMs
  },
  samples: parts.map(([ms, ...stack]) => ({ ms, stack }))
})

function isMatch(entry, violation) {
  const baseline = new Baseline(join(directory, 'one.json'))
  writeFileSync(baseline.file, JSON.stringify({ version: 2, entries: [{ route: 'GET /', kind: 'block', ...entry }] }))
  baseline.refresh()
  return baseline.matchViolation(violation).isKnown
}

t.test('which blocks an entry matches', async (t) => {
  const createEntry = (name, overrides) => ({ file: 'app.js', function: name, ms: 100, ...overrides })
  const [a, b, handler, x, y] = [
    createFrame('a'),
    createFrame('b'),
    createFrame('handler'),
    createPackageFrame('x'),
    createPackageFrame('y')
  ]
  const noStack = createBlock({})
  const CASES = {
    'no stack, and an entry with a location': [false, createEntry('a'), noStack],
    'no stack, and an entry with a library': [false, { package: 'x', ms: 100 }, noStack],
    'no stack either time': [true, { ms: 100 }, noStack],
    "version 1's bare entry, and the app's function": [false, {}, createBlock({ origin: 'a' }, [100, a])],
    "version 1's bare entry, and a library": [true, {}, createBlock({ library: 'x' }, [100, x])],
    'another library': [false, { package: 'x', ms: 100 }, createBlock({ library: 'y' }, [100, y])],
    'a new library in a known function': [
      false,
      createEntry('a'),
      createBlock({ origin: 'a', library: 'y' }, [95, y, a], [5, a])
    ],
    'a library near the attribution threshold': [
      true,
      createEntry('a'),
      createBlock({ origin: 'a', library: 'y' }, [45, y, a], [55, a])
    ],
    'two functions that share the work': [
      true,
      createEntry('a'),
      createBlock({ origin: 'b' }, [45, a, handler], [55, b, handler])
    ],
    'a new function below a known one': [
      false,
      createEntry('handler'),
      createBlock({ origin: 'b' }, [10, handler], [90, b, handler])
    ],
    'a known library, from a new function': [
      false,
      { package: 'x', ms: 100 },
      createBlock({ origin: 'a', library: 'x' }, [100, x, a])
    ]
  }
  for (const [name, [expected, entry, violation]] of Object.entries(CASES))
    t.equal(isMatch(entry, violation), expected, name)
  const duration = fc.integer({ min: 1, max: 2000 })
  assertProperty(
    t,
    'up to four times its duration',
    duration,
    duration,
    (ms, durationMs) =>
      isMatch(createEntry('a', { ms }), createBlock({ origin: 'a', durationMs })) === durationMs <= 4 * ms
  )
})
