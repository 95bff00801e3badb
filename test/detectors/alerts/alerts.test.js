const { once } = require('node:events')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const { WebSocket } = require('ws')
const { findMarkedLine } = require('../../../fixtures/spin')
const { readPoints, sumPoints } = require('../../reporters/points')
const { FIXTURES, startApp, waitUntil } = require('../../support/app')
const { FILE, selectAlerts, waitForAlert, OFF, startAlertingApp, WINDOW_MS } = require('./alerting-app')
const { startLoad } = require('./load')

const RENDER_ORIGIN = {
  function: 'renderReport',
  line: findMarkedLine(join(FIXTURES, 'alerts/failure-scenarios.js'), 'render')
}
/** `lagMs` is above the real lag of a busy machine, and far below a suspension. */
const SUSPENSION_ALERTS = { lagMs: 1000, windowMs: WINDOW_MS }

/** Fires the `pool` alert, which proves that all earlier intervals were evaluated, and asserts that no other fired. */
async function assertNoEarlierAlert(t, app) {
  for (let index = 0; index < 3; index++) app.get('/export/60000').catch(() => {})
  await waitForAlert(app, 'pool', 'firing')
  t.same(
    app.alerts.map(({ name }) => name),
    ['pool']
  )
}

t.jobs = 6

t.test('repeated blocks fire once and resolve once, in every output', async (t) => {
  const app = await startAlertingApp(t, { utilization: false })
  const stopTraffic = app.startTraffic(2)
  const stop = startLoad(() => app.get('/report/300?token=hunter2'), { delayMs: 200 })
  const firing = await Promise.all(['lag', 'blocked'].map((name) => waitForAlert(app, name, 'firing')))
  const [snapshot, pointsWhileFiring] = [await app.snapshot(), await readPoints(app)]
  await stop()
  const resolved = await Promise.all(firing.map(({ name }) => waitForAlert(app, name, 'resolved')))
  await stopTraffic()
  const points = await readPoints(app)

  for (const [index, alert] of firing.entries()) {
    const { name, since, value, threshold, culprits } = alert
    const labels = { 'loopwatch.alert': name }
    t.same(selectAlerts(app.alerts, name), [alert, resolved[index]])
    t.ok(value > threshold && resolved[index].value < threshold)
    t.has(resolved[index], { since, culprits: [{ route: '/report/:ms' }] })
    t.has(culprits[0], {
      method: 'GET',
      route: '/report/:ms',
      kind: 'block',
      origin: RENDER_ORIGIN
    })
    t.has(selectAlerts(snapshot.alerts, name), [{ state: 'firing', since }])
    t.equal(sumPoints(pointsWhileFiring, 'alert.firing', labels), 1)
    t.equal(sumPoints(points, 'alert.firing', labels), 0)
    t.equal(sumPoints(points, 'alert.fired', labels), 1)
    const getLogLines = () => app.logs().filter(({ loopwatchAlert }) => loopwatchAlert?.name === name)
    await waitUntil(() => getLogLines().length > 1)
    t.same(
      getLogLines().map(({ level, loopwatchAlert }) => [level, loopwatchAlert]),
      selectAlerts(app.alerts, name).map((each) => [40, each])
    )
    t.match(getLogLines()[0].msg, /is firing: .* Most time went to GET \/report\/:ms in hold .* renderReport/)
  }
  t.same((await app.snapshot()).alerts, [])
  t.notMatch(JSON.stringify([app.alerts, app.logs()]), /hunter2|innocent/)
})

t.test('a loop that is full of short callbacks names the route and the code that fill it', async (t) => {
  const app = await startAlertingApp(t, { ...OFF, utilization: 0.7 })
  const stopTraffic = app.startTraffic(1)
  const stop = startLoad(() => app.get('/report/10'), { clients: 3 })
  const { value } = await waitForAlert(app, 'utilization', 'firing')
  // On a busy machine, the first windows can precede the sampler's start, or be attributed to CPU starvation.
  const culprit = await waitUntil(async () => (await app.snapshot()).alerts[0]?.culprits.find(({ origin }) => origin))
  await Promise.all([stop(), stopTraffic()])
  t.ok(value > 0.7 && value <= 1)
  t.has(culprit, { method: 'GET', route: '/report/:ms', origin: RENDER_ORIGIN, library: { package: 'hold' } })
  t.match(culprit.advice, /hold/)
  t.same(new Set(app.alerts.map(({ name }) => name)), new Set(['utilization']), 'the others are off')
})

t.test("an instance's alert names the route of another that shares its loop", async (t) => {
  const app = await startAlertingApp(t, { ...OFF, lagMs: 100 })
  const url = (await app.get('/second/open')).body
  const stop = startLoad(async () => (await fetch(`${url}/second/report`)).text(), { delayMs: 100 })
  const { culprits } = await waitForAlert(app, 'lag', 'firing')
  await stop()
  t.has(culprits[0], { route: '/second/report', kind: 'block' })
})

for (const [where, suspend] of Object.entries({
  'while idle': (app) => app.child.kill('SIGSTOP'),
  'inside a handler': (app) => app.get('/freeze')
})) {
  t.test(`a suspension ${where} fires nothing`, async (t) => {
    const app = await startAlertingApp(t, SUSPENSION_ALERTS)
    await app.get('/report/100')
    await app.next('block')
    const suspended = suspend(app)
    await sleep(2 * WINDOW_MS)
    const resume = setInterval(() => app.child.kill('SIGCONT'), 50)
    await app.next('pause', ({ cause, durationMs }) => cause === 'suspended' && durationMs > WINDOW_MS)
    clearInterval(resume)
    await suspended
    await assertNoEarlierAlert(t, app)
  })
}

t.test('a breakpoint fires nothing', async (t) => {
  const options = { alerts: SUSPENSION_ALERTS }
  const app = await startApp(t, FILE, { options, execArgv: ['--inspect=127.0.0.1:0'] })
  const client = new WebSocket((await app.get('/inspector')).body)
  t.teardown(() => client.terminate())
  const events = []
  client.on('message', (message) => events.push(JSON.parse(message)))
  await once(client, 'open')
  client.send(JSON.stringify({ id: 1, method: 'Debugger.enable' }))
  await waitUntil(() => events.some(({ id }) => id === 1))
  const reply = app.get('/breakpoint')
  await waitUntil(() => events.some(({ method }) => method === 'Debugger.paused'))
  await sleep(2 * WINDOW_MS)
  client.send(JSON.stringify({ id: 2, method: 'Debugger.resume' }))
  await reply
  await assertNoEarlierAlert(t, app)
})
