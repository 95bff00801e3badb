const { execFileSync } = require('node:child_process')
const { createHash, randomBytes } = require('node:crypto')
const { existsSync, readFileSync } = require('node:fs')
const { setImmediate: nextTurn, setTimeout: sleep } = require('node:timers/promises')
const { hashSync } = require('bcrypt')
const Fastify = require('fastify')
const { assertNoBlocking } = require('fastify-loopwatch/testing')
const { createPool } = require('generic-pool')
const t = require('tap')
const { findMarkedLine, spin } = require('../../fixtures/spin')
const { compute } = require('../../fixtures/testing/node_modules/cpu-library')
const { FIXTURES } = require('../support/app')
const { runNode } = require('./project')
const { guardRequest, createApp, getRejection, summarizeFindings } = require('./support')

t.setTimeout(300_000)
require('node:v8').setFlagsFromString('--expose-gc')
const collectGarbage = require('node:vm').runInNewContext('gc')

function checkFile() {
  return existsSync(__filename) // check
}

t.test('the error has the route, the line, the fix and a matching allow rule', async (t) => {
  const app = createApp(t, { '/users/:id': checkFile })
  const [FILE, line] = ['assert-no-blocking.test.js', findMarkedLine(__filename, 'check')]
  const error = await guardRequest(app, '/users/1?token=hunter2')
  t.equal(
    error.message.replace(/\S*assert-no-blocking/, 'FILE'),
    `fastify-loopwatch found 1 problem:

GET /users/:id
  called fs.existsSync, which is synchronous
    FILE.test.js:${line}, in checkFile
    ${line} | return existsSync(__filename) ${'//'} check
    Fix: Use await fs.promises.access() in place of fs.existsSync.
    Or allow it: { route: 'GET /users/:id', call: 'fs.existsSync', file: '${FILE}', function: 'checkFile' }

A rule goes in assertNoBlocking(app, callback, { allow: [rule] }).
To accept these problems, run once with LOOPWATCH_UPDATE_BASELINE=1 and commit the baseline.`
  )
  const allow = [{ route: 'GET /users/:id', call: 'fs.existsSync', file: FILE, function: 'checkFile' }]
  t.equal((await assertNoBlocking(app, () => app.inject('/users/1'), { allow })).body, 'true')
  t.equal(
    await guardRequest(createApp(t, { '/users/:id': checkFile }, { allow }), '/users/1'),
    undefined,
    "the plugin's rules too"
  )
})

t.test('sync calls and CPU work over the budget fail', async (t) => {
  const routes = {
    '/caught': () => getRejection((async () => readFileSync('/nowhere'))()).then(() => 'ok'),
    '/cpu': () => spin(100),
    '/after-reply': () => void setImmediate(() => spin(100)),
    '/after-allowed-call': () => execFileSync('sleep', ['0.2']) && spin(100),
    '/package': () => require('../../fixtures/sync-io/node_modules/shelf').peek()
  }
  const app = createApp(t, routes, { thresholdMs: 10_000, allow: [{ call: 'execFileSync' }] })
  for (const url of Object.keys(routes))
    t.strictSame(summarizeFindings(await guardRequest(app, url)), [
      `${/caught|package/.test(url) ? 'sync-io' : 'block'} ${url}`
    ])
})

t.test('GC, module loading, yielding work and test code pass', async (t) => {
  const heap = Array.from({ length: 2e6 }, (_, n) => ({ n }))
  const app = createApp(t, {
    '/gc': () => collectGarbage(),
    '/import': () => import('../../fixtures/testing/project/src/slow-module.js').then(() => 'ok'),
    '/fetch': () => fetch('data:,ok').then((response) => response.text()),
    '/sleep': () => sleep(100),
    '/yielding': async () => {
      for (let part = 0; part < 30; part++) await nextTurn(spin(4))
    }
  })
  for (const url of ['/gc', '/import', '/fetch', '/yielding'])
    t.strictSame(summarizeFindings(await guardRequest(app, url)), [], url)
  const sendDuringTestWork = () => Promise.all([app.inject('/sleep'), sleep(10).then(() => checkFile() && spin(100))])
  await t.resolves(assertNoBlocking(app, sendDuringTestWork), "the test's own work")
  const sendWithCallback = () =>
    new Promise((resolve) => app.inject('/sleep', () => sleep(1).then(checkFile).then(resolve)))
  await t.resolves(assertNoBlocking(app, sendWithCallback), 'the callback of inject()')
  heap.length = 0
})

t.test('a lazy require fails only with countModuleLoading, and never as a sync call', async (t) => {
  const file = require.resolve('../../fixtures/testing/project/src/slow-module.js')
  const app = createApp(t, { '/': () => delete require.cache[file] && require(file) })
  t.equal(await guardRequest(app, '/'), undefined)
  const { findings } = await guardRequest(app, '/', { countModuleLoading: true })
  t.strictSame(
    findings.map(({ kind, cause }) => [kind, cause]),
    [['block', 'module-load']]
  )
})

t.test('a block after a lazy require fails, also when its stacks are truncated', async (t) => {
  const file = require.resolve('../../fixtures/testing/project/src/slow-module.js')
  const recurse = (depth) => (depth === 0 ? spin(300) : [depth - 1].map(recurse))
  const app = createApp(t, { '/': () => delete require.cache[file] && [require(file), recurse(100)] })
  t.same(summarizeFindings(await guardRequest(app, '/')), ['block /'])
})

t.test('a long native call fails after a promise chain of any length', async (t) => {
  const app = createApp(t, {
    '/:awaitMs': async ({ params }) => {
      for (const end = performance.now() + Number(params.awaitMs); performance.now() < end;) await Promise.resolve()
      return hashSync('password', 12)
    }
  })
  for (const awaitMs of [0, 10, 15, 20, 25])
    t.same(summarizeFindings(await guardRequest(app, `/${awaitMs}`)), ['block /:awaitMs'], `${awaitMs} ms`)
})

t.test('a sync call after a top-level await passes, and one after the import has settled fails', async (t) => {
  const app = createApp(t, { '/': async () => (await import('../../fixtures/testing/lazy-module.mjs')).deferredCall })
  const { findings } = await guardRequest(app, '/')
  t.strictSame(
    findings.map(({ call }) => call),
    ['fs.existsSync']
  )
})

t.test("a route's own threshold is its budget, unless the test gives one", async (t) => {
  const app = createApp(t, {}).get('/export', { config: { loopwatch: { thresholdMs: 5000 } } }, async () => spin(100))
  t.equal(await guardRequest(app, '/export'), undefined)
  t.strictSame(summarizeFindings(await guardRequest(app, '/export', { budgetMs: 30 })), ['block /export'])
})

t.test('concurrent tests see only their own findings', async (t) => {
  const routes = { '/clean': () => sleep(50), '/read': () => sleep(5).then(checkFile), '/cpu': () => spin(100) }
  const [app, other] = [createApp(t, routes), createApp(t, routes)]
  const base = await other.listen({ port: 0, host: '127.0.0.1' })
  const errors = await Promise.all([
    ...Object.keys(routes).map((url) => guardRequest(app, url)),
    getRejection(assertNoBlocking(other, () => fetch(`${base}/clean`).then((response) => response.text())))
  ])
  t.strictSame(errors.map(summarizeFindings), [[], ['sync-io /read'], ['block /cpu'], []])
})

t.test('a leaked connection and a self-deadlock fail, and a late release passes', async (t) => {
  const pools = [0, 1].map(() => createPool({ create: async () => ({}), destroy: async () => {} }, { max: 1 }))
  const [leakingPool, deadlockedPool] = pools
  const app = createApp(t, {
    '/late': () =>
      leakingPool.acquire().then((connection) => void setTimeout(() => leakingPool.release(connection), 50)),
    '/leak': async () => {
      await leakingPool.acquire() // leak
    },
    '/deadlock': () => deadlockedPool.acquire().then(() => deadlockedPool.acquire())
  })
  await app.ready()
  for (const pool of pools) app.loopwatch.watchPool(pool)
  t.equal(await guardRequest(app, '/late'), undefined)
  const leak = await guardRequest(app, '/leak')
  t.strictSame(summarizeFindings(leak), ['pool-leak /leak'])
  t.equal(leak.findings[0].origin.line, findMarkedLine(__filename, 'leak'))
  t.strictSame(summarizeFindings(await guardRequest(app, '/deadlock')), ['pool-starvation /deadlock'])
})

t.test('a callback without a request or job is an error', async (t) => {
  const [app, other] = [createApp(t, { '/': () => 'ok' }), createApp(t, { '/': () => 'ok' })]
  const expectedError = { code: 'LOOPWATCH_ERR_NOTHING_CHECKED' }
  await t.rejects(assertNoBlocking(app, checkFile), expectedError)
  await t.rejects(
    assertNoBlocking(app, () => other.inject('/')),
    expectedError,
    'a request to another app'
  )
})

t.test('operations and jobs are named, and allowed by name', async (t) => {
  const app = createApp(t, { '/graphql': () => compute(100) }, { operation: ({ query }) => query.name })
  const allow = [{ operation: 'Feed' }]
  t.equal(await guardRequest(app, '/graphql?name=Feed', { allow }), undefined)
  t.match(await guardRequest(app, '/graphql?name=Search', { allow }), {
    message:
      /GET \/graphql "Search"\n {2}used \d+ ms of CPU in cpu-library \(compute\)[^]*operation: 'Search', package: 'cpu-library', file/
  })
  const guardJob = (name, job) => getRejection(assertNoBlocking(app, () => app.loopwatch.run(name, job), { allow }))
  const jobs = { clean: () => sleep(30), read: () => sleep(5).then(checkFile), cpu: () => spin(100), Feed: checkFile }
  const errors = await Promise.all(Object.entries(jobs).map(([name, job]) => guardJob(name, job)))
  t.strictSame(
    errors.map((error) => error?.findings.map(({ kind, operation }) => `${kind} ${operation}`)),
    [undefined, ['sync-io read'], ['block cpu'], undefined]
  )
  t.match(errors[1].message, /\njob "read"\n[^]*allow it: \{ operation: 'read', call/)
  const consumed = sleep(50).then(() => app.loopwatch.run('consume', checkFile))
  await t.rejects(
    assertNoBlocking(app, () => consumed),
    { message: 'job "consume"' },
    'a job that a queue starts'
  )
})

t.test('work with an uncertain owner fails, and is marked as uncertain', async (t) => {
  let late
  const startLate = () => {
    late = sleep(400).then(checkFile)
  }
  const app = createApp(t, { '/late': startLate })
  const senders = { 'GET /late': () => app.inject('/late'), 'job "late"': () => app.loopwatch.run('late', startLate) }
  for (const [work, send] of Object.entries(senders)) {
    const { message } = await getRejection(assertNoBlocking(app, () => send().then(() => late)))
    t.match(message, `It ran in the context of ${work}, but may belong to another request or job.`)
  }
})

t.test('a long native call in tail position has an exact line, or one marked as approximate', async (t) => {
  const numbers = new Int32Array(randomBytes(8e6).buffer)
  const objects = Array.from({ length: 3e5 }, (_, n) => ({ n }))
  const text = randomBytes(3e7)
  const app = createApp(t, {
    '/sort': () => void numbers.toSorted(), // sort
    '/clone': () => void structuredClone(objects), // clone
    '/addon': () => void hashSync('password', 11), // addon
    '/unwrapped': () => void createHash('sha3-512').update(text) // unwrapped
  })
  for (const mark of ['sort', 'clone', 'addon', 'unwrapped']) {
    const { findings, message } = await guardRequest(app, `/${mark}`, { budgetMs: 15 })
    const [{ origin }] = findings
    if (mark === 'unwrapped' && origin?.approximate) t.match(message, /near .*\n.*The line is approximate/)
    else t.match(origin, { line: findMarkedLine(__filename, mark), approximate: undefined }, mark)
  }
})

t.test('many short concurrent requests pass, and two long interleaved ones fail', async (t) => {
  const shared = {}
  const app = createApp(t, {
    '/short': () => spin(5),
    '/interleaved': async () => {
      await shared.barrier
      for (let part = 0; part < 8; part++) await Promise.resolve(spin(20))
    }
  })
  const sendConcurrently = (url, length) =>
    getRejection(assertNoBlocking(app, () => Promise.all(Array.from({ length }, () => app.inject(url)))))
  t.strictSame(summarizeFindings(await sendConcurrently('/short', 40)), [])
  shared.barrier = sleep(100)
  t.strictSame(summarizeFindings(await sendConcurrently('/interleaved', 2)), ['block /interleaved'])
})

t.test('a passing test prints nothing', async (t) => {
  const script = `const { assertNoBlocking } = require('fastify-loopwatch/testing')
    for (const logger of [false, { level: 'warn' }]) {
      const app = require('fastify')({ logger }).register(require('fastify-loopwatch'))
      app.get('/', async () => require('./spin').spin(100))
      assertNoBlocking(app, () => app.inject('/'), { budgetMs: 5000 }).then(() => app.close())
    }`
  t.strictSame(await runNode(['-e', script], { cwd: FIXTURES }), { code: 0, output: '' })
})

t.test('misuse is a coded error, and the callback’s error is propagated', async (t) => {
  const [app, closed] = [createApp(t, {}), createApp(t, {})]
  await closed.close()
  const noop = () => {}
  await t.rejects(assertNoBlocking(Fastify(), noop), { code: 'LOOPWATCH_ERR_NOT_REGISTERED' })
  await t.rejects(assertNoBlocking(createApp(t, {}, { enabled: false }), noop), { message: 'disabled' })
  await t.rejects(assertNoBlocking(closed, noop), { code: 'LOOPWATCH_ERR_SELF_TEST', message: 'closed' })
  await t.rejects(assertNoBlocking(undefined, noop), { code: 'LOOPWATCH_ERR_INVALID_ARGUMENT' })
  await t.rejects(assertNoBlocking(app, Promise.resolve()), { code: 'LOOPWATCH_ERR_INVALID_ARGUMENT' })
  await t.rejects(assertNoBlocking(app, noop, { budget: 5 }), { code: 'LOOPWATCH_ERR_UNKNOWN_OPTION' })
  await t.rejects(
    assertNoBlocking(app, () => Promise.reject(new RangeError('own'))),
    RangeError
  )
})

t.test('the self-test fails if detection is broken', async (t) => {
  const script = `const app = require('fastify')({ logger: { level: 'silent' } }).register(require('fastify-loopwatch'))
    require('fastify-loopwatch/testing').assertNoBlocking(app, () => app.inject('/'))`
  const FAULTS = {
    'process.binding = undefined': 'did not detect a call of fs.existsSync',
    'Object.freeze(Atomics)': 'did not detect a call of Atomics.wait',
    "require('fs').readSync = () => 0; process.cpuUsage = process.threadCpuUsage = () => ({ user: 0, system: 0 })":
      'ms of CPU work'
  }
  const runWithFault = async ([fault, reason]) =>
    t.match(await runNode(['-e', `${fault}; ${script}`], { cwd: FIXTURES }), { code: 1, output: reason })
  await Promise.all(Object.entries(FAULTS).map(runWithFault))
})
