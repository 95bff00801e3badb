const { once } = require('node:events')
const http = require('node:http')
const { join } = require('node:path')
const tls = require('node:tls')
const t = require('tap')
const { startServers } = require('../../fixtures/pools/servers')
const { findMarkedLine } = require('../../fixtures/spin')
const { FIXTURES, startApp } = require('../support/app')

const FILE = join(FIXTURES, 'starvation/sockets.js')
const CHURN_ROUTES = [
  'keep-alive-off',
  ...['agent', 'undici', 'fetch', 'mysql', 'socket', 'new-socket', 'tls'].map((client) => `${client}-each`)
]
const GROWING_POOL_ROUTES = ['shared-agent', 'shared-fetch', 'shared-pool', 'server-down']
const REQUEST_LIMIT_ROUTES = ['limited-agent', 'limited-undici']
const REQUEST_COUNT = 15

async function startServer(t, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close())
  return server.address().port
}

t.test('only a connection for each request is churn, and has the line that opens it', async (t) => {
  const limitedServer = Object.assign(
    http.createServer((_request, response) => response.end()),
    { maxRequestsPerSocket: 2 }
  )
  const tlsOptions = { ciphers: 'PSK+HIGH', pskCallback: () => Buffer.alloc(16, 1) }
  const urls = {
    ...(await startServers(t, 'http', 'mysql')),
    limited: `http://127.0.0.1:${await startServer(t, limitedServer)}`,
    tlsPort: await startServer(
      t,
      tls.createServer(tlsOptions, (socket) => socket.resume().end('ok'))
    )
  }
  const app = await startApp(t, FILE, { env: { URLS: JSON.stringify(urls) } })
  const statuses = new Set()
  const sendRequests = async (name, requestCount) => {
    for (let count = 0; count < requestCount; count++) statuses.add((await app.get(`/${name}`)).status)
  }

  for (const name of CHURN_ROUTES) await sendRequests(name, REQUEST_COUNT)
  for (const name of REQUEST_LIMIT_ROUTES) await sendRequests(name, REQUEST_COUNT * 2)
  // A second wave grows each pool while its first connections are busy again.
  for (const clientCount of [15, 30])
    await Promise.all(
      GROWING_POOL_ROUTES.flatMap((name) => Array.from({ length: clientCount }, () => sendRequests(name, 2)))
    )
  t.equal(await app.close(), 0)

  t.same([...statuses], [200])
  const findings = app.of('socket-churn')
  t.same(
    findings.map(({ request }) => request.route.slice(1)),
    CHURN_ROUTES
  )
  for (const { request, origin, opened } of findings) {
    const name = request.route.slice(1)
    t.match(
      { request, origin },
      { request: { phase: 'handler' }, origin: { file: FILE, line: findMarkedLine(FILE, name) } },
      name
    )
    t.ok(opened > 10 && opened <= REQUEST_COUNT)
  }
  t.notMatch(JSON.stringify([app.findings, app.logs()]), /SECRET|127\.0\.0\.1/)
})
