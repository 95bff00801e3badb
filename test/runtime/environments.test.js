const { mkdtempDisposableSync, readFileSync } = require('node:fs')
const http2 = require('node:http2')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { buildSync } = require('esbuild')
const t = require('tap')
const { findMarkedLine } = require('../../fixtures/spin')
const { startApp } = require('../support/app')
const { runNode } = require('../support/run')

const source = require.resolve('../../fixtures/environments/app.ts')
const launch = require.resolve('../../fixtures/environments/launch')
// With its own package.json, the app resolves the installed tarball, not the checkout.
const directory = t.testdir({ 'package.json': '{}' })
const sourceOrigin = { function: 'crunch', file: source, line: findMarkedLine(source, 'crunch') }

function buildApp(name, options) {
  const outfile = join(directory, name)
  buildSync({
    entryPoints: [source],
    outfile,
    platform: 'node',
    format: 'cjs',
    sourcemap: true,
    logLevel: 'error',
    ...options
  })
  return outfile
}

/** Without stack samples, the origin is the line that declares the route. */
const DECLARED_ORIGIN = { approximate: true }
const APP = buildApp('app.js')

async function assertBlockReported(t, args, { env, origin = { function: 'crunch' }, diagnostic, processes = 1 } = {}) {
  const { code, stdout, stderr, logs } = await runNode(args, { env: { APP, ...env } })
  t.same([code, stdout], [0, 'status 200\n'.repeat(processes)], stderr.slice(0, 2000))
  const getFindings = (kind) =>
    logs.map(({ loopwatch }) => loopwatch).filter((finding) => finding?.kind === kind && finding.request)
  t.equal(getFindings('block').length, processes)
  for (const block of getFindings('block')) {
    t.match(block, { cause: 'cpu', request: { route: '/crunch/:ms' }, origin: origin ?? undefined })
    if (origin !== DECLARED_ORIGIN) continue
    t.match(readFileSync(block.origin.file, 'utf8').split('\n')[block.origin.line - 1], '/crunch/:ms')
  }
  const diagnostics = logs.filter(({ msg }) => msg.startsWith('fastify-loopwatch')).map(({ msg }) => msg)
  t.match(diagnostics.join('\n'), diagnostic ?? /^$/)
  return { hangs: getFindings('hang') }
}

const LONG = { CRUNCH_MS: '1500' }

t.jobs = 3

t.test('compiled TypeScript with source maps', async (t) => {
  const { hangs } = await assertBlockReported(t, ['--enable-source-maps', APP], { origin: sourceOrigin, env: LONG })
  t.match(hangs[0].origin, sourceOrigin, 'also in a hang')
})

t.test('tsx', async (t) => {
  const { hangs } = await assertBlockReported(t, ['--import', 'tsx', source], { origin: sourceOrigin, env: LONG })
  t.match(hangs[0].origin, { ...sourceOrigin, line: 0 }, 'a hang leaves out the line that it cannot map')
})

t.test('a bundle with the package external', (t) =>
  assertBlockReported(
    t,
    ['--enable-source-maps', buildApp('external.js', { bundle: true, external: ['fastify-loopwatch'] })],
    {
      origin: sourceOrigin
    }
  )
)

t.test('a bundle that includes the package', (t) =>
  assertBlockReported(t, ['--enable-source-maps', buildApp('whole.js', { bundle: true })], { origin: sourceOrigin })
)

t.test('a bundle with nothing installed beside it', (t) => {
  const temporary = mkdtempDisposableSync(join(tmpdir(), 'bundle-'))
  t.teardown(() => temporary.remove())
  const outfile = join(temporary.path, 'app.js')
  // Without a source map, the app's lines cannot be told from Fastify's and the plugin's, so no origin is known.
  buildApp('', { bundle: true, outfile })
  return assertBlockReported(t, [outfile], {
    origin: null,
    diagnostic: /^[^\n]*hang reports.*out of the bundle[^\n]*$/
  })
})

t.test('cluster', (t) => assertBlockReported(t, [launch, 'cluster'], { processes: 2 }))
t.test('inside a worker thread', (t) => assertBlockReported(t, [launch, 'worker']))
t.test('--inspect', (t) => assertBlockReported(t, ['--inspect=127.0.0.1:0', APP]))
t.test('beside under-pressure', (t) => assertBlockReported(t, [launch, 'underPressure']))

const permission = ['--permission', '--allow-fs-read=*', '--allow-net']

t.test('--permission', (t) =>
  assertBlockReported(t, [...permission, APP], {
    origin: DECLARED_ORIGIN,
    diagnostic: /^[^\n]*--allow-worker and --allow-addons[^\n]*$/
  })
)
t.test('--permission, with what the line asks for', (t) =>
  assertBlockReported(t, [...permission, '--allow-worker', '--allow-addons', `--allow-fs-write=${tmpdir()}`, APP])
)

t.test('without the addon, hangs are still reported', async (t) => {
  const { hangs } = await assertBlockReported(t, [launch, 'noAddon'], {
    origin: DECLARED_ORIGIN,
    env: LONG,
    diagnostic: /^[^\n]*Install the optional dependency[^\n]*$/
  })
  t.match(hangs[0], { request: { route: '/crunch/:ms' } })
})

t.test('when the threads die, a hang is logged on recovery', async (t) => {
  const { hangs } = await assertBlockReported(t, [launch, 'deadThreads'], {
    origin: DECLARED_ORIGIN,
    env: LONG,
    diagnostic: /timekeeper thread ended/
  })
  t.equal(hangs.length, 1)
})

t.test('HTTP/2, with a late body', async (t) => {
  const app = await startApp(t, 'blocks/positions.js', { server: { http2: true, forceCloseConnections: false } })
  const session = http2.connect(app.url).on('error', () => {})
  t.teardown(() => session.destroy())
  session.request({ ':path': '/innocent/1' }).resume()
  const stream = session.request({ ':method': 'POST', ':path': '/parser', 'content-type': 'text/slow' })
  await sleep(50)
  stream.end('late').resume()
  t.match(await app.next('block', ({ request }) => request), {
    request: { route: '/parser', phase: 'parsing' },
    origin: { function: 'work' }
  })
})
