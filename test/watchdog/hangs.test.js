const t = require('tap')
const { findMarkedLine } = require('../../fixtures/spin')
const { startApp, waitUntil } = require('../support/app')

const file = require.resolve('../../fixtures/stalls/hangs')
const options = { hangMs: 400 }
const hangsOf = (app) => app.logs().filter(({ loopwatch }) => loopwatch?.kind === 'hang')

for (const [name, cause, fn, mark, call] of [
  ['cpu', 'cpu', 'loopForever', 'forever'],
  ['tool', 'sync-io', 'runStuckTool', 'tool', 'child_process.execSync'],
  ['lock', 'sync-wait', 'takeLock', 'lock', 'Atomics.wait'],
  ['chain', 'microtasks', 'chainForever', 'chain'],
  ['native', 'cpu']
]) {
  t.test(`a hang is logged while it lasts: ${name}`, async (t) => {
    const app = await startApp(t, file, { options })
    app.get(`/${name}/hunter2?token=hunter2`).catch(() => {})
    await waitUntil(() => hangsOf(app).length >= 3)
    app.child.kill('SIGKILL')
    await app.ended
    const lines = hangsOf(app)
    const [first, second, third] = lines.map(({ loopwatch }) => loopwatch)
    t.match(lines[0], { level: 50, pid: app.child.pid, reqId: 'req-1', msg: `GET /${name}/:secret` })
    t.same(first.request, { id: 'req-1', method: 'GET', route: `/${name}/:secret`, phase: 'handler' })
    t.same(
      [third.cause, third.origin?.function, third.origin?.line, third.call],
      [cause, fn, mark && findMarkedLine(file, mark), call]
    )
    t.ok(first.durationMs >= 400 && first.durationMs < 4000, 'it does not wait for a stack that cannot be taken')
    t.ok(
      second.durationMs >= 2 * first.durationMs - 1 && third.durationMs >= 2 * second.durationMs - 1,
      'at growing intervals'
    )
    t.notMatch(app.stderr, /hunter2|kill -0/)
  })
}

t.test('a hang in background work names no request', async (t) => {
  const app = await startApp(t, file, { options })
  await app.get('/spin/1')
  app.child.kill('SIGUSR2')
  const { loopwatch } = await waitUntil(() => hangsOf(app)[0])
  t.same([loopwatch.request, loopwatch.origin.function], [undefined, 'loopForever'])
})

t.test('on recovery onFinding gets the hang, and the ordinary block follows', async (t) => {
  const app = await startApp(t, file, { options })
  await app.get('/spin/700')
  await app.close()
  const stalls = app.findings.filter(({ kind }) => kind !== 'pause')
  t.same(
    stalls.map(({ kind, request }) => `${kind} ${request.route}`),
    ['hang /spin/:ms', 'block /spin/:ms']
  )
  t.equal(hangsOf(app)[0].loopwatch.fingerprint, stalls[0].fingerprint)
  t.ok(
    hangsOf(app).every(({ loopwatch }) => loopwatch.durationMs < stalls[1].durationMs),
    'it is not logged again afterwards'
  )
})

t.test('two chains that take turns for ever are each logged at growing intervals', async (t) => {
  const app = await startApp(t, file, { options })
  app.get('/first-chain').catch(() => {})
  waitUntil(async () => (await app.get('/second-chain')).body !== 'false').catch(() => {})
  const lengthsOf = (route) =>
    hangsOf(app).flatMap(({ loopwatch }) => (loopwatch.request?.route === route ? [loopwatch.durationMs] : []))
  await waitUntil(() => lengthsOf('/first-chain').length >= 2 && lengthsOf('/second-chain').length >= 2)
  for (const [first, second] of [lengthsOf('/first-chain'), lengthsOf('/second-chain')]) t.ok(second >= 2 * first - 1)
})
