const { cpSync, mkdirSync, readFileSync, writeFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { PACKAGE_DIRECTORY } = require('../support/package')
const { assertSameBehavior, getDiagnostics, runSide } = require('../support/sides')

const PRELOAD = ['--require', require.resolve('fastify-loopwatch/register')]
const EXPECTED_BODIES = ['hello', 'hello']

t.jobs = 2

t.test('the preload lets every app boot', async (t) => {
  const boot = (app) => runSide('plugin', ['boot.js', app], { flags: PRELOAD })
  const runs = [
    [await boot('fastify4'), /^[^\n]*skipped.*version 4[^\n]*$/],
    [await boot('siblingScopes'), /^$/]
  ]
  for (const [run, diagnostic] of runs) {
    t.strictSame([run.code, run.printed], [0, EXPECTED_BODIES], 'it answers', { stderr: run.stderr })
    t.match(getDiagnostics(run).join('\n'), diagnostic)
  }
})

t.test(
  "an app's own options are ignored",
  async (t) => void (await assertSameBehavior(t, ['boot.js', 'foreignOptions']))
)

t.test('a start that fails half-way is undone', async (t) => {
  const plugin = await assertSameBehavior(t, ['boot.js', 'failingStart'])
  t.match(getDiagnostics(plugin).join('\n'), /^Starting fastify-loopwatch failed[^\n]*$/)
})

t.test('with timers that were fake before the import, nothing is watched and one line says why', async (t) => {
  const { logs } = await assertSameBehavior(t, ['boot.js', 'fakeTimers'])
  t.match(logs, { length: 1, 0: { err: { message: /Timers were fake/ } } })
})

t.test('apps that are never closed are freed', async (t) => {
  const { printed } = await assertSameBehavior(t, ['apps.js', 'neverClosed'], { flags: ['--expose-gc'] })
  t.strictSame(printed, [true])
})

t.test('changing a finding or a snapshot changes no other', async (t) => {
  const { printed, stdout, stderr } = await runSide('plugin', ['apps.js', 'changedFindings'])
  t.ok(printed[0].seen.length >= 3)
  t.notMatch(stdout + stderr, 'mutated')
})

t.test('injected requests are in flight, delayed and streaming like any other', async (t) => {
  const { printed, stderr } = await runSide('plugin', ['apps.js', 'injected'])
  t.strictSame(printed, [{ delayedRequests: 2, streaming: 1, after: 0 }], 'counts', { stderr })
})

t.test('two installed versions each run their own code', async (t) => {
  const directory = join(t.testdir(), 'node_modules', 'fastify-loopwatch')
  mkdirSync(directory, { recursive: true })
  for (const name of ['dist', 'package.json'])
    cpSync(join(PACKAGE_DIRECTORY, name), join(directory, name), { recursive: true })
  const file = join(directory, 'dist/reporters/messages/finding.js')
  writeFileSync(file, readFileSync(file, 'utf8').replaceAll('the event loop', '<second version>'))
  const run = await runSide('plugin', ['apps.js', 'twoVersions', directory])
  const getExpected = (route) => [`block  ${route} crunch`, `sync-io fs.existsSync ${route} crunch`]
  t.strictSame(run.printed, [[getExpected('/0'), getExpected('/1')]], 'and neither reports the calls of the other')
  t.match(run.stderr, '<second version>')
  t.strictSame(getDiagnostics(run), [])
})
