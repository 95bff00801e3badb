// Apps modelled on public reports of stalls. Those that need a server are in drivers.check.js, and the rest in support/scenarios.js.

const { join } = require('node:path')
const t = require('tap')
const { findMarkedLine } = require('../../../fixtures/spin')
const { FIXTURES, startApp, waitUntil } = require('../../support/app')
const { hasRoute, runBesideTraffic } = require('../../support/blocks')

const getFile = (name) => join(FIXTURES, 'stalls/reports', `${name}.js`)
async function startReport(t, name, setup) {
  const app = await startApp(t, getFile(name), { ...setup, env: { TMPDIR: t.testdir() } })
  await app.waitForSampler()
  return app
}

const getCulpritFrame = (name, fn) => ({
  function: fn,
  file: getFile(name),
  line: findMarkedLine(getFile(name), 'culprit')
})
const needsLinux = { skip: process.platform !== 'linux' && 'needs /proc' }

t.test('a stdout that nobody reads', needsLinux, async (t) => {
  const app = await startReport(t, 'console-blocked-pipe', { options: { hangMs: 300 } })
  app.child.stdout.pause()
  const reply = app.get('/audits/7')
  const hang = await waitUntil(() => app.logs().find(({ loopwatch }) => loopwatch?.kind === 'hang')?.loopwatch)
  app.child.stdout.resume()
  await reply
  const block = await app.next('block', hasRoute('/audits/:id'))
  for (const finding of [hang, block]) {
    t.match(finding, { cause: 'sync-io', call: 'process.stdout.write', advice: /stdout/ })
    t.notMatch(finding.advice, /Atomics/)
  }
  t.has(block.origin, getCulpritFrame('console-blocked-pipe', 'printItems'))
})

t.test('a queue of short lookups', async (t) => {
  const app = await startReport(t, 'dns-cap')
  await runBesideTraffic(app, '/status', () =>
    waitUntil(async () => (await app.get('/crawl/7')) && app.of('threadpool-starvation')[0])
  )
  t.match(app.of('threadpool-starvation')[0], { routes: [{ route: '/crawl/:id' }], advice: /ookups/ })
})

t.test('a heap near its limit', async (t) => {
  // V8 would now and then end a process whose collections free so little.
  const execArgv = ['--max-old-space-size=256', '--no-detect-ineffective-gcs-near-heap-limit']
  const app = await startReport(t, 'gc-near-limit', { execArgv })
  const block = await runBesideTraffic(app, '/pages/7', () => app.next('block', ({ cause }) => cause === 'gc'), 4)
  t.equal(block.request, undefined)
  t.ok(block.heap.usedBytes > 200e6)
})

t.test('a long GraphQL list', async (t) => {
  const app = await startReport(t, 'graphql-dataloader-list')
  const body = JSON.stringify({ query: 'query Feed { posts { id title author { id name } } }' })
  for (let n = 0; n < 3; n++)
    await app.send({ method: 'POST', url: '/graphql', headers: { 'content-type': 'application/json' }, body })
  await app.close()
  const blocks = app.of('block').filter(hasRoute('/graphql'))
  t.ok(blocks.some(({ library }) => library?.package === 'graphql'))
  const unplaced = blocks.filter(({ origin }) => origin === undefined)
  t.equal(new Set(unplaced.map(({ fingerprint }) => fingerprint)).size, 1, 'one query, one fingerprint')
})
