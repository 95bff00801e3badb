const { spawn } = require('node:child_process')
const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const { availableParallelism, setPriority } = require('node:os')
const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const WebSocket = require('ws')
const { startApp, waitUntil } = require('../../support/app')
const { runNode } = require('../../support/run')

const file = require.resolve('../../../fixtures/stalls/machine')
const linuxOnly = { skip: process.platform !== 'linux' && 'needs /proc' }
const getBlockLines = (app) => app.logs().filter(({ loopwatch }) => ['block', 'hang'].includes(loopwatch?.kind))
const isStopped = ({ child }) => readFileSync(`/proc/${child.pid}/stat`, 'utf8').includes(') T ')

const readQueuedMs = ({ child }) => readFileSync(`/proc/${child.pid}/schedstat`, 'utf8').split(' ')[1] / 1e6

async function resumeAfter(app, ms) {
  await waitUntil(() => isStopped(app))
  await sleep(ms)
  app.child.kill('SIGCONT')
}

for (const [name, stop] of [
  ['while idle', (app) => sleep(300).then(() => app.child.kill('SIGSTOP'))],
  ['inside a request', (app) => void app.get('/stop/1')],
  ['under traffic', (app, t) => sleep(200, t.teardown(app.startTraffic(8))).then(() => app.child.kill('SIGSTOP'))]
]) {
  t.test(`SIGSTOP ${name} is a pause, of no request`, linuxOnly, async (t) => {
    const app = await startApp(t, file, { options: { hangMs: 300 } })
    await stop(app, t)
    await resumeAfter(app, 800)
    const pause = await app.next('pause', ({ cause }) => cause === 'suspended')
    await sleep(200)
    t.ok(pause.durationMs > 600, `${pause.durationMs} ms`)
    t.same([pause.request, pause.origin, pause.stack], [undefined, undefined, undefined])
    t.same(getBlockLines(app), [])
  })
}

t.test('a block that is also suspended is charged only with its own time', linuxOnly, async (t) => {
  const app = await startApp(t, file, { options: { hangMs: 1000 } })
  await app.waitForSampler()
  app.clearFindings()
  const startQueuedMs = readQueuedMs(app)
  await Promise.all([app.get('/stop/150'), resumeAfter(app, 1000)])
  const [block, pause] = [await app.next('block'), await app.next('pause', ({ cause }) => cause === 'suspended')]
  t.match(block, { cause: 'cpu', request: { route: '/stop/:ms' } })
  t.ok(Math.abs(block.cpuMs - 150) < 25, `${block.cpuMs} ms of CPU time`)
  t.ok(block.durationMs + pause.durationMs >= 1150 && pause.durationMs > 950)
  t.ok(block.durationMs - block.cpuMs - (readQueuedMs(app) - startQueuedMs) < 25, `${block.durationMs} ms`)
  t.same(app.of('hang'), [])
})

function startBusyProcesses(t) {
  for (let n = 0; n < availableParallelism() * 2; n++) {
    const busyProcess = spawn(process.execPath, ['-e', 'for (const end = Date.now() + 30_000; Date.now() < end; );'], {
      env: {}
    })
    t.teardown(() => busyProcess.kill())
  }
}

t.test('a starved processor is a pause, and a real block beside it still shows', linuxOnly, async (t) => {
  const app = await startApp(t, file)
  await app.get('/spin/5')
  setPriority(app.child.pid, 8)
  startBusyProcesses(t)
  await waitUntil(async () => (await app.get('/spin/20')) && app.of('pause').length >= 3)
  t.match(app.of('pause')[0], { cause: 'cpu-starved', request: undefined })
  t.same(getBlockLines(app), [])
  await app.get('/spin/100')
  t.match(await app.next('block', ({ request }) => request), { cause: 'cpu', request: { route: '/spin/:ms' } })
})

t.test('a starved watchdog excuses no wait', linuxOnly, async (t) => {
  const app = await startApp(t, file)
  await app.waitForSampler()
  startBusyProcesses(t)
  for (let n = 0; n < 10; n++) await app.get('/wait/150')
  await app.close()
  t.equal(app.of('block').filter(({ cause }) => cause === 'sync-wait').length, 10)
})

t.test('a long collection has cause gc and heap figures, and no culprit', async (t) => {
  const app = await startApp(t, file, { execArgv: ['--expose-gc', '--single-threaded-gc'] })
  await app.get('/retain')
  await app.next('block')
  const time = Date.now()
  await app.get('/collect')
  const block = await app.next('block', (each) => each.time >= time - 2)
  t.same([block.cause, block.request, block.origin], ['gc', undefined, undefined])
  t.ok(block.heap.usedBytes > 100e6 && block.heap.limitBytes > block.heap.usedBytes)
})

t.test("a debugger's breakpoint raises nothing, and a block beside it does", async (t) => {
  const app = await startApp(t, file, { execArgv: ['--inspect=127.0.0.1:0'], options: { hangMs: 300 } })
  const client = new WebSocket((await app.get('/inspector')).body)
  t.teardown(() => client.terminate())
  await once(client, 'open')
  const events = []
  client.on('message', (message) => events.push(JSON.parse(message)))
  client.send(JSON.stringify({ id: 1, method: 'Debugger.enable' }))
  await waitUntil(() => events.some(({ id }) => id === 1))
  await sleep(200)
  const time = Date.now()
  const reply = app.get('/breakpoint')
  await waitUntil(() => events.some(({ method }) => method === 'Debugger.paused'))
  await sleep(1000)
  client.send(JSON.stringify({ id: 2, method: 'Debugger.resume' }))
  await reply
  await app.get('/spin/100')
  await app.next('block', ({ request }) => request?.route === '/spin/:ms')
  const raised = app.logs().filter(({ loopwatch }) => loopwatch?.time >= time - 2 && loopwatch.cause !== 'cpu-starved')
  t.same(
    raised.filter(({ loopwatch }) => loopwatch.request?.route !== '/spin/:ms'),
    []
  )
  t.ok((await app.snapshot()).lag.maxMs < 950, 'nor does it count as lag')
})

t.test("a machine's sleep is a pause, and setting the clock is not", async (t) => {
  const { logs } = await runNode([require.resolve('../../../fixtures/host/sleep')])
  const long = logs.map(({ loopwatch }) => loopwatch).filter((finding) => finding?.durationMs > 30_000)
  t.same(
    long.map(({ kind, cause, durationMs }) => [kind, cause, Math.round(durationMs / 10_000)]),
    [['pause', 'suspended', 6]]
  )
})

t.test('an inspector with no client hides no wait for a native lock', linuxOnly, async (t) => {
  const app = await startApp(t, 'stalls/reports/sqlite-lock-wait.js', { execArgv: ['--inspect=127.0.0.1:0'] })
  await app.waitForSampler()
  await app.get('/visits/7')
  t.match(await app.next('block', ({ request }) => request), { cause: 'sync-wait', request: { route: '/visits/:id' } })
})
