const { existsSync, readdirSync, readFileSync, writeFileSync } = require('node:fs')
const { dirname, join } = require('node:path')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const pg = require('pg')
const t = require('tap')
const { requireInternal } = require('./support/package')
const { PATCH_NAMES } = requireInternal('instrumentation/patches/patches')
const { CAUSES } = requireInternal('model/causes')
const { ERROR_CODES } = requireInternal('model/errors')
const { KINDS } = requireInternal('model/finding')
const { DEFAULTS, ENV_OPTIONS, OPTION_NAMES } = requireInternal('model/options')
const { ALERT_DEFAULTS } = requireInternal('model/alert-options')
const { METRIC_NAMES } = requireInternal('reporters/semconv')
const { readEntries } = requireInternal('testing/baseline-file')
const { readExample, runCode, runExample } = require('../fixtures/doc-example')
const { startServers } = require('../fixtures/pools/servers')
const { spin } = require('../fixtures/spin')
const { runCli } = require('./cli/run')
const { waitUntil } = require('./support/app')
const { runNode } = require('./support/run')

const ROOT = join(__dirname, '..')
const PAGES = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md')
)
const readPage = (page) => readFileSync(join(ROOT, page), 'utf8')
const listMatches = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1])

/** The rows of the first table whose first heading is `heading`. */
function readTable(page, heading) {
  const lines = readPage(page).split('\n')
  const start = lines.findIndex((line) => new RegExp(`^\\| ${heading} +\\|`).test(line)) + 2
  const end = lines.findIndex((line, index) => index >= start && !line.startsWith('|'))
  return lines.slice(start, end).map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim())
  )
}

const listNames = (page, heading) => readTable(page, heading).flatMap(([cell]) => listMatches(cell, /`([^`]+)`/g))
const assertSameNames = (t, documented, real, name) => t.same(new Set(documented), new Set(real), name)

t.test('names in the docs are those in the code', async (t) => {
  assertSameNames(t, listNames('docs/options.md', 'Option'), OPTION_NAMES, 'options')
  assertSameNames(t, listNames('docs/options.md', 'Code'), ERROR_CODES, 'error codes')
  assertSameNames(t, listNames('docs/findings.md', 'Kind'), KINDS, 'kinds')
  assertSameNames(t, listNames('docs/findings.md', 'Cause'), Object.keys(CAUSES), 'causes')
  t.same(
    readTable('docs/how-it-works.md', 'Replaced').map(([name]) => name),
    PATCH_NAMES,
    'patches'
  )
  assertSameNames(t, listNames('docs/opentelemetry.md', 'Metric'), METRIC_NAMES, 'metrics')
  assertSameNames(
    t,
    listMatches(readPage('docs/options.md'), /`(LOOPWATCH_(?!ERR)\w+)`/g),
    Object.keys(ENV_OPTIONS),
    'variables'
  )
  t.same(
    Object.keys(ALERT_DEFAULTS).filter((name) => !readPage('docs/alerts.md').includes(name)),
    [],
    'alert options'
  )
  t.same(
    PAGES.flatMap((page) => listMatches(readPage(page), /(LOOPWATCH_ERR_\w+)/g)).filter(
      (code) => !ERROR_CODES.includes(code)
    ),
    []
  )
  for (const name of ['thresholdMs', 'hangMs']) {
    t.equal(Number(readTable('docs/options.md', 'Option').find(([cell]) => cell === `\`${name}\``)[1]), DEFAULTS[name])
  }
  const app = Fastify()
  t.teardown(() => app.close())
  await app.register(loopwatch)
  assertSameNames(t, listNames('docs/options.md', 'Field'), Object.keys(app.loopwatch.snapshot()), 'snapshot fields')
})

t.test('links lead somewhere', async (t) => {
  for (const page of PAGES) {
    const targets = listMatches(readPage(page), /\]\((?!https?:|#)([^)#]+)/g)
    t.same(
      targets.filter((target) => !existsSync(join(ROOT, dirname(page), target))),
      [],
      page
    )
  }
})

t.test('the examples run', async (t) => {
  const directory = t.testdir()
  const listExamples = (page) => listMatches(readPage(page), /```js\n(.*?)```/gs)
  const [start, guarded] = listExamples('README.md')
  const withoutPlugin = start.replace('await app.register(loopwatch)', '')
  const programs = {
    readme: [start, guarded],
    options: [
      withoutPlugin,
      ...listExamples('docs/options.md'),
      "if ((await app.inject('/export')).statusCode !== 200) process.exit(1)"
    ],
    alerts: [withoutPlugin, listExamples('docs/alerts.md')[0], 'await app.ready()'],
    protect: [withoutPlugin, listExamples('docs/protect.md')[0], 'await app.ready()'],
    testing: [withoutPlugin, listExamples('docs/testing.md')[0]]
  }
  for (const [name, parts] of Object.entries(programs)) {
    writeFileSync(join(directory, `${name}.mjs`), parts.join('\n'))
    const { code, stderr } = await runNode([join(directory, `${name}.mjs`)])
    t.equal(code, 0, name, { stderr })
  }
})

async function createWatchedApp(t) {
  const app = Fastify({ logger: { level: 'silent' } })
  const findings = []
  t.teardown(() => app.close())
  await app.register(loopwatch, { onFinding: (finding) => findings.push(finding) })
  return { app, findings }
}

t.test("the route for top serves it, behind the app's own check", async (t) => {
  const { app } = await createWatchedApp(t)
  const requireAdmin = async ({ headers }, reply) => {
    if (headers.authorization !== 'Bearer admin') return reply.code(401).send()
  }
  await runExample('cli.md', 'top', { app, requireAdmin })
  const url = `${await app.listen({ port: 0, host: '127.0.0.1' })}/loopwatch`
  const top = (token) => runCli(['top', url, '--once', '--header', `Authorization: Bearer ${token}`])
  t.match(await top('admin'), { code: 0, stdout: `pid ${process.pid}` })
  t.match(await top('guest'), { code: 1, stderr: '401' })
})

t.test('the subscriber prints a finding', async (t) => {
  const { app } = await createWatchedApp(t)
  const printed = []
  await runExample('opentelemetry.md', 'Diagnostics channel', {
    require,
    console: { log: (...all) => printed.push(all) }
  })
  await app.get('/slow', async () => spin(100)).inject('/slow')
  t.ok((await waitUntil(() => printed.find(([kind, route]) => kind === 'block' && route === '/slow')))[2] > 90)
})

t.test('the pool is watched, and the mistake with it is a deadlock', async (t) => {
  const { postgres } = await startServers(t, 'postgres')
  const { app, findings } = await createWatchedApp(t)
  let pool
  function Pool(options) {
    pool = new pg.Pool({ ...options, connectionString: postgres, max: 1 })
    return pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}))
  }
  await runExample('pools.md', 'watchPool()', { app, pg: { Pool } })
  const mistake = listMatches(readPage('docs/pools.md'), /```js\n(.*?)```/gs).find((code) => code.includes('begin'))
  app.get('/', () => runCode(mistake, { pool }))
  void app.inject('/').then(() => {})
  t.match(await waitUntil(() => findings.find(({ deadlock }) => deadlock)), {
    pool: { name: 'db' },
    request: { route: '/' }
  })
})

t.test('the baseline opens', async (t) => {
  const json = readExample('testing.md', 'Baseline', 'json')
  t.same(readEntries(join(t.testdir({ 'baseline.json': json }), 'baseline.json')), JSON.parse(json).entries)
})
