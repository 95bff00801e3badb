const { join } = require('node:path')
const t = require('tap')
const { findMarkedLine } = require('../../fixtures/spin')
const { FIXTURES, startApp, waitUntil } = require('../support/app')

const FILE = join(FIXTURES, 'sync-io/app.js')
const startFixture = (t, setup) => startApp(t, 'sync-io/app.js', { server: { logger: true }, ...setup })
const getLines = (findings) => findings.map(({ origin }) => origin.line)

t.test('a call site is a finding in each request, and is logged once', async (t) => {
  const app = await startFixture(t)
  for (const id of [1, 2, 3]) await app.get(`/twice/${id}`)
  await app.close()
  const lines = [findMarkedLine(FILE, 'first'), findMarkedLine(FILE, 'second')]
  t.strictSame(getLines(app.of('sync-io')), [...lines, ...lines, ...lines])
  t.match(app.of('sync-io')[0], {
    call: 'fs.readFileSync',
    request: { method: 'GET', route: '/twice/:id', phase: 'handler' },
    origin: { function: 'loadTwice', file: FILE },
    advice: 'await fs.promises.readFile()'
  })
  const logged = app.logs().flatMap(({ loopwatch }) => (loopwatch?.kind === 'sync-io' ? [loopwatch] : []))
  t.strictSame(getLines(logged), lines)
  t.match(app.logs().find(({ loopwatchRepeats }) => loopwatchRepeats?.kind === 'sync-io').loopwatchRepeats, {
    count: 4
  })
})

t.test('a hot loop is one finding, and does not hide the call after it', async (t) => {
  const app = await startFixture(t)
  const hasLine = (mark) => getLines(app.of('sync-io')).includes(findMarkedLine(FILE, mark))
  await waitUntil(async () => (await app.get('/scan')) && hasLine('after the loop'))
  await app.close()
  t.ok(hasLine('loop'))
  const first = app
    .of('sync-io')
    .filter(({ request, origin }) => request.id === 'req-1' && origin.line === findMarkedLine(FILE, 'loop'))
  t.equal(first.length, 1)
})

t.test('a call that throws is found, and its argument appears nowhere', async (t) => {
  const app = await startFixture(t, { server: { logger: { level: 'warn' } } })
  t.match(await app.get('/caught?name=hunter2'), { body: '{"code":"ENOENT"}' })
  await app.close()
  t.strictSame(getLines(app.of('sync-io')), [findMarkedLine(FILE, 'caught')])
  t.notMatch(JSON.stringify([app.findings, app.stdout, app.stderr]), 'hunter2')
})

t.test('start-up, background work, module loading, logs, output and async calls do not count', async (t) => {
  const app = await startFixture(t)
  t.equal((await app.get('/exempt')).status, 200)
  await app.get('/caught')
  await app.close()
  t.strictSame(
    app.of('sync-io').map(({ request }) => request.route),
    ['/caught']
  )
})

t.test("a package's own call counts above 1 ms, and one through its own sync API always does", async (t) => {
  const app = await startFixture(t)
  for (const kind of ['quick', 'quick', 'slow', 'deep', 'explicit']) await app.get(`/package/${kind}`)
  await app.close()
  const getFindings = (kind) => app.of('sync-io').filter(({ request }) => request.route === `/package/${kind}`)
  // A busy machine can stretch even this call.
  t.strictSame(
    getFindings('quick').filter(({ durationMs }) => durationMs < 1),
    []
  )
  t.strictSame(getLines(getFindings('slow')), [findMarkedLine(FILE, 'slow package')])
  t.strictSame(getLines(getFindings('deep')), [findMarkedLine(FILE, 'deep package')])
  t.strictSame(getLines(getFindings('explicit')), [findMarkedLine(FILE, 'explicit')])
})

t.test('an allow rule silences the call, but not a block', async (t) => {
  const app = await startFixture(t, {
    options: { thresholdMs: 1, allow: [{ package: 'shelf' }, { function: 'loadTwice' }] }
  })
  for (const url of ['/package/slow', '/twice/1', '/caught']) await app.get(url)
  await app.close()
  t.strictSame(getLines(app.of('sync-io')), [findMarkedLine(FILE, 'caught')])
  t.ok(app.of('block').some(({ request }) => request?.route === '/package/slow'))
})
