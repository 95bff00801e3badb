const { fork } = require('node:child_process')
const { once } = require('node:events')
const { createServer } = require('node:http')
const { join } = require('node:path')
const { json } = require('node:stream/consumers')
const t = require('tap')
const { readExample } = require('../../../fixtures/doc-example')
const { createCleanEnv, FIXTURES, waitUntil } = require('../../support/app')
const { startLoad } = require('./load')

async function startExample(t, heading, env) {
  const child = fork(join(FIXTURES, 'alerts/documented.js'), [heading], {
    execArgv: [],
    env: createCleanEnv(env),
    silent: true
  })
  t.teardown(() => child.kill('SIGKILL'))
  const app = { stderr: '' }
  child.stderr.on('data', (chunk) => (app.stderr += chunk))
  const [url] = await once(child, 'message')
  app.getStatus = async (path) => {
    const response = await fetch(url + path)
    await response.text()
    return response.status
  }
  app.stall = () => startLoad(() => app.getStatus('/report'), { delayMs: 100 })
  return app
}

t.jobs = 3

t.test('the options are valid', async (t) => {
  t.equal(await (await startExample(t, 'Alerts')).getStatus('/report'), 200)
})

t.test('the webhook gets each alert when it fires and when it resolves', async (t) => {
  const received = []
  const receiver = createServer(async (request, response) => {
    const alert = await json(request)
    received.push(alert)
    response.writeHead(alert.name === 'blocked' ? 500 : 204).end()
  }).listen(0, '127.0.0.1')
  t.teardown(() => receiver.close().closeAllConnections())
  await once(receiver, 'listening')
  const app = await startExample(t, 'A webhook', { ALERT_WEBHOOK_URL: `http://127.0.0.1:${receiver.address().port}` })
  const getLagAlerts = () => received.filter(({ name }) => name === 'lag')

  const stop = app.stall()
  const { key } = await waitUntil(() => getLagAlerts()[0])
  await stop()
  await waitUntil(() => getLagAlerts()[1])
  t.has(getLagAlerts(), [
    { state: 'firing', culprits: [{ route: '/report' }] },
    { state: 'resolved', key }
  ])
  await waitUntil(() => app.stderr.includes('onAlert failed'))
  t.match(app.stderr, /The webhook answered 500.*onAlert failed/, 'a failing receiver is logged')
  t.equal(await app.getStatus('/report'), 200, 'and the app still responds')
})

t.test('the probe fails while the loop lags, and passes again', async (t) => {
  const [, path] = /path: (\S+)/.exec(readExample('alerts.md', 'A Kubernetes probe', 'yaml'))
  const app = await startExample(t, 'A Kubernetes probe')
  t.equal(await app.getStatus(path), 200)
  const stop = app.stall()
  await t.resolves(waitUntil(async () => (await app.getStatus(path)) === 503))
  await stop()
  t.equal(await app.getStatus(path), 503, 'not before a whole window below the threshold')
  await t.resolves(waitUntil(async () => (await app.getStatus(path)) === 200))
})
