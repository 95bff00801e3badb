const { fork } = require('node:child_process')
const { once } = require('node:events')
const { join } = require('node:path')
const { DatabaseSync } = require('node:sqlite')
const t = require('tap')
const WebSocket = require('ws')
const { findMarkedLine } = require('../../fixtures/spin')
const { createCleanEnv, FIXTURES } = require('../support/app')
const { runNode } = require('./project')
const { guardRequest, createApp, summarizeFindings } = require('./support')

t.setTimeout(120_000)

t.test('a breakpoint passes, and a block or a wait under the same debugger fails', async (t) => {
  const PAUSE_MS = 600
  const child = fork(join(FIXTURES, 'testing/breakpoint.js'), ['/breakpoint', '/spin/150', '/wait/20'], {
    execArgv: ['--inspect=127.0.0.1:0'],
    env: createCleanEnv(),
    silent: true
  })
  t.teardown(() => child.kill('SIGKILL'))
  const client = new WebSocket((await once(child, 'message'))[0])
  client.on('error', () => {})
  await once(client, 'open')
  const send = (id, method) => client.send(JSON.stringify({ id, method }))
  client.on('message', (message) => {
    const { id, method } = JSON.parse(message)
    if (id === 1) child.send('attached')
    if (method === 'Debugger.paused') setTimeout(send, PAUSE_MS, 2, 'Debugger.resume')
  })
  send(1, 'Debugger.enable')
  const [results] = await once(child, 'message')
  client.terminate()
  t.ok(results[0].ms >= PAUSE_MS, 'the process was paused')
  t.strictSame(
    results.map(({ code }) => code),
    [undefined, 'LOOPWATCH_ERR_BLOCKED', 'LOOPWATCH_ERR_BLOCKED']
  )
})

t.test('a long native call has its line even with no sample', async (t) => {
  const script = `const { assertNoBlocking } = require('fastify-loopwatch/testing')
    const app = require('fastify')().register(require('fastify-loopwatch'))
    const numbers = new Int32Array(require('node:crypto').randomBytes(8e6).buffer)
    app.get('/', async function rank() { return numbers.toSorted().length })
    assertNoBlocking(app, () => app.inject('/'), { budgetMs: 15 }).catch((error) => console.log(error.message))`
  t.match(await runNode(['--no-addons', '-e', script], { cwd: FIXTURES }), { code: 0, output: /\]:4, in rank\n/ })
})

t.test('a long native call keeps its exact line once its wrapper is optimized', async (t) => {
  const script = `const { assertNoBlocking } = require('fastify-loopwatch/testing')
    const numbers = new Int32Array(require('node:crypto').randomBytes(8e6).buffer)
    const onFinding = ({ origin }) => origin?.function === 'rank' && !origin.approximate && console.log('sampled exact')
    const app = require('fastify')().register(require('fastify-loopwatch'), { onFinding })
    app.get('/', async function rank() { numbers.toSorted() })
    const print = ({ findings: [{ origin }] }) => console.log('guarded', origin.line, origin.approximate)
    app.ready(async () => {
      for (let n = 0; n < 5; n++) {
        for (let call = 0; call < 2e5; call++) JSON.parse('1')
        await assertNoBlocking(app, () => app.inject('/'), { budgetMs: 15 }).catch(print)
      }
    })`
  const { output } = await runNode(['-e', script], { cwd: FIXTURES })
  t.same(output.match(/^guarded.*/gm), Array(5).fill('guarded 5 undefined'))
  // A busy machine can lose some of the samples.
  t.match(output, 'sampled exact')
})

t.test('a wait inside native code fails past its margin', async (t) => {
  const file = join(t.testdir(), 'locked.db')
  const [holder, waiter] = [new DatabaseSync(file), new DatabaseSync(file)]
  holder.exec('BEGIN EXCLUSIVE')
  function acquireLock() {
    waiter.exec('BEGIN EXCLUSIVE') // lock
  }
  const app = createApp(t, {
    '/lock/:ms': ({ params }) => {
      waiter.exec(`PRAGMA busy_timeout = ${Number(params.ms)}`)
      return acquireLock()
    }
  })
  t.equal(await guardRequest(app, '/lock/20'), undefined)
  const error = await guardRequest(app, '/lock/600')
  t.strictSame(summarizeFindings(error), ['block /lock/:ms'])
  t.match(error.findings[0], {
    cause: 'sync-wait',
    origin: { line: findMarkedLine(__filename, 'lock'), approximate: undefined }
  })
  t.match(error.message, /waited synchronously for \d+ ms/)
  t.equal(await guardRequest(app, '/lock/300', { budgetMs: 2000 }), undefined)
  for (const database of [holder, waiter]) database.close()
})
