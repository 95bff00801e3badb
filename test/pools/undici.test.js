const { join } = require('node:path')
const t = require('tap')
const { startServers } = require('../../fixtures/pools/servers')
const { FIXTURES, waitUntil } = require('../support/app')
const { runNode } = require('../support/run')
const { createWatchedApp } = require('./watched-app')

const UNDICI_PACKAGES = ['undici5', 'undici6', 'undici7', 'undici']
const ignore = () => {}
const forwardDispatch = (dispatch) => (options, handler) => dispatch(options, handler)
const REFUSED = { code: 'LOOPWATCH_ERR_CANNOT_WATCH_POOL', message: /pass that one/ }

t.test('undici', async (t) => {
  const { http: origin, h2c, proxy } = await startServers(t, 'http', 'h2c', 'proxy')
  const send = (dispatcher, path, options) => dispatcher.request({ origin, path, method: 'GET', ...options })
  const read = async (dispatcher, path = '/') => (await send(dispatcher, path)).body.text()

  /** `/send` starts a request that is never answered. */
  async function start(t, dispatcher, options, watched = dispatcher) {
    t.teardown(() => dispatcher.destroy())
    return createWatchedApp(
      t,
      watched,
      { waitMs: 10 },
      { '/send': () => void send(dispatcher, '/silent', options).catch(ignore) }
    )
  }

  async function assertStarvationAt(t, limit, { get, waitForCounts, waitForFinding }) {
    for (let used = 1; used <= limit; used++) await get('/send').then(() => waitForCounts(used, 0))
    await get('/send')
    t.match(await waitForFinding('pool-starvation'), {
      routes: [{ route: '/send', share: 1 }],
      pool: { limit, used: limit, idle: 0, waiting: 1 }
    })
  }

  for (const name of UNDICI_PACKAGES) {
    const undici = require(name)
    const kinds = {
      Client: [1, () => new undici.Client(origin)],
      Pool: [2, () => new undici.Pool(origin, { connections: 2 })],
      BalancedPool: [2, () => new undici.BalancedPool([origin], { connections: 2 })],
      RoundRobinPool: [2, () => new undici.RoundRobinPool(origin, { connections: 2 })],
      Agent: [2, () => new undici.Agent({ connections: 2 })],
      ProxyAgent: [2, () => new undici.ProxyAgent({ uri: proxy, proxyTunnel: true, connections: 2 })],
      EnvHttpProxyAgent: [
        2,
        () =>
          new undici.EnvHttpProxyAgent({
            httpProxy: proxy,
            httpsProxy: proxy,
            noProxy: '',
            proxyTunnel: true,
            connections: 2
          })
      ]
    }

    for (const [kind, [limit, create]] of Object.entries(kinds).filter(([kind]) => kind in undici)) {
      await t.test(`${name}: a ${kind} that has served a request`, async (t) => {
        const dispatcher = create()
        await read(dispatcher)
        const watched = await start(t, dispatcher)
        await waitUntil(() => watched.getCounts().idle === 1)
        await assertStarvationAt(t, limit, watched)
      })
    }

    await t.test(`${name}: a request from before the watch counts as used`, async (t) => {
      const pool = new undici.Pool(origin, { connections: 2 })
      const { body } = await send(pool, '/endless')
      const { getCounts, waitForCounts } = await start(t, pool)
      t.match(getCounts(), { limit: 2, used: 1 })
      body.on('error', ignore).destroy()
      await waitForCounts(0, 0)
    })

    await t.test(`${name}: pipelined requests each count against the limit`, async (t) => {
      const pool = new undici.Pool(origin, { connections: 2, pipelining: 3 })
      await assertStarvationAt(t, 6, await start(t, pool, { blocking: false }))
    })

    await t.test(`${name}: a pipeline with room shows it`, async (t) => {
      const client = new undici.Client(origin, { pipelining: 5 })
      const { get, waitForCounts, getCounts } = await start(t, client, { blocking: false })
      await Promise.all([get('/send'), get('/send')])
      await waitForCounts(2, 0)
      t.equal(getCounts().limit, 5)
    })

    await t.test(`${name}: requests that cannot be pipelined starve at the number of connections`, async (t) => {
      const pool = new undici.Pool(origin, { connections: 2, pipelining: 10 })
      await assertStarvationAt(t, 2, await start(t, pool, { blocking: true }))
    })

    await t.test(`${name}: so do POSTs`, async (t) => {
      const client = new undici.Client(origin, { pipelining: 10 })
      await assertStarvationAt(t, 1, await start(t, client, { method: 'POST', body: 'x', blocking: false }))
    })

    await t.test(`${name}: a bad request fails as it does unwatched`, async (t) => {
      const agent = new undici.Agent()
      const fail = () => send(agent, '/', { origin: Object.create(null) }).catch(({ code, message }) => [code, message])
      const unwatched = await fail()
      const { getCounts } = await start(t, agent)
      t.same(await fail(), unwatched)
      t.match(getCounts(), { used: 0, waiting: 0 })
    })

    if (name === 'undici5') continue

    await t.test(`${name}: requests through a wrapper count on the dispatcher inside it`, async (t) => {
      const agent = new undici.Agent({ connections: 2 })
      const retrying = new undici.RetryAgent(agent.compose(forwardDispatch), { maxRetries: 0 })
      await read(retrying)
      const watched = await start(t, retrying, {}, agent)
      t.throws(() => watched.app.loopwatch.watchPool(retrying), REFUSED)
      t.throws(() => watched.app.loopwatch.watchPool(new undici.MockAgent()), REFUSED)
      await assertStarvationAt(t, 2, watched)
    })

    await t.test(`${name}: a composed dispatcher`, async (t) => {
      const composed = new undici.Pool(origin, { connections: 2 }).compose(forwardDispatch)
      await read(composed)
      if (name === 'undici6') await t.rejects(start(t, composed), REFUSED)
      else await assertStarvationAt(t, 2, await start(t, composed))
    })
  }

  await t.test('undici: HTTP/2 streams each count against the limit', async (t) => {
    const pool = new (require('undici').Pool)(h2c, { connections: 1, useH2c: true })
    await (await send(pool, '/', { origin: h2c })).body.text()
    const watched = await start(t, pool, { origin: h2c })
    await assertStarvationAt(t, 4, watched)
  })

  // An older copy that loads first sets a dispatcher that undici 8's fetch() replaces.
  const isSeenByFetch = (name) => !/[56]/.test(name)
  for (const name of UNDICI_PACKAGES) {
    for (const first of ['fetch', ...(isSeenByFetch(name) ? ['package'] : [])]) {
      await t.test(`${name}: the global dispatcher covers fetch, with the ${first} loaded first`, async (t) => {
        const file = join(FIXTURES, 'pools/global-dispatcher.js')
        const { stdout } = await runNode([file, origin, name, first])
        t.same(JSON.parse(stdout), { used: 1, route: '/unread', file })
      })
    }
  }
})
