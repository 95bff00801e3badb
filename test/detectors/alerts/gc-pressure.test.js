const t = require('tap')
const { startApp, waitUntil } = require('../../support/app')
const { FILE, OFF, WINDOW_MS } = require('./alerting-app')
const { startLoad } = require('./load')

t.test('an alert and a saturation name many short collections, and advise on allocation', async (t) => {
  const options = { alerts: { ...OFF, utilization: 0.7, windowMs: WINDOW_MS } }
  // A fixed semi-space size keeps V8 from making the scavenges rare.
  const app = await startApp(t, FILE, { options, execArgv: ['--max-semi-space-size=8'] })
  const stop = startLoad(() => app.get('/state'), { clients: 32 })
  const saturation = await app.next('saturation', ({ gc }) => gc)
  const alert = await waitUntil(async () => (await app.snapshot()).alerts.find(({ gc }) => gc))
  await stop()

  const { msg } = await waitUntil(() =>
    app.logs().find(({ loopwatch }) => loopwatch?.kind === 'saturation' && loopwatch.gc)
  )
  for (const message of [msg, alert.message])
    t.match(message, /GET \/state.*garbage collection.*Allocate fewer.*--max-semi-space-size/)
  t.has(saturation.routes[0], { route: '/state' })
  t.ok(saturation.gc.count >= 5 && saturation.gc.totalMs <= saturation.durationMs)
  t.ok(alert.gc.share > 0.15 && alert.gc.share <= 1)
})
