const t = require('tap')
const { startServers } = require('../../fixtures/pools/servers')
const { startApp, waitUntil } = require('../support/app')

const RAISE = /raise the limit/i

t.test('advice about pools', async (t) => {
  const { postgres } = await startServers(t, 'postgres')
  const start = (t, watch) =>
    startApp(t, 'advice/pool.js', { env: { POSTGRES_URL: postgres, WATCH: JSON.stringify(watch) } })
  const getPoolStats = async (app) => (await app.snapshot()).pools[0]
  const sendAndForget = (app, url) => void app.get(url).catch(() => {})

  await t.test('requests that wait beside a self-deadlock are not told to raise the limit', async (t) => {
    const app = await start(t, {})
    await app.get('/query')
    sendAndForget(app, '/deadlock')
    await waitUntil(async () => (await getPoolStats(app)).used === 1)
    // The waiting request is first in the queue, so the longest wait is not the deadlock itself.
    sendAndForget(app, '/query')
    await waitUntil(async () => (await getPoolStats(app)).waiting === 1)
    await app.get('/ask-again')
    await app.next('pool-starvation', ({ deadlock }) => deadlock)
    app.findings.length = 0
    const { advice } = await app.next('pool-starvation', ({ deadlock }) => !deadlock)
    t.match(advice, /second connection/)
    t.notMatch(advice, RAISE)
    t.equal((await getPoolStats(app)).advice, undefined)
  })

  await t.test('a leak withdraws the advice to raise the limit', async (t) => {
    const app = await start(t, { leakMs: 1500 })
    await app.get('/leak')
    sendAndForget(app, '/query')
    await app.next('pool-leak')
    const { advice } = await app.next('pool-starvation', ({ advice }) => /pool-leak findings first/.test(advice))
    t.notMatch(advice, RAISE)
    t.equal((await getPoolStats(app)).advice, undefined)
  })

  async function blockInCallback(app) {
    await app.get('/query')
    const held = app.get('/hold')
    await app.get('/holding')
    await Promise.all([held, app.get('/callback')])
    return app.next('block', ({ origin }) => origin?.function === 'onConnected')
  }

  await t.test('a block in the callback of an unwatched pool says to watch it, and that helps', async (t) => {
    const unwatched = await blockInCallback(await start(t, null))
    t.match(unwatched, { request: { uncertain: true }, advice: /watchPool\(\)\.$/ })
    const watched = await blockInCallback(await start(t, {}))
    t.same([watched.request.route, watched.request.uncertain], ['/callback', undefined])
    t.notMatch(watched.advice, /watchPool/)
  })
})
