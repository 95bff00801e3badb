const { once } = require('node:events')
const http = require('node:http')
const { join } = require('node:path')
const t = require('tap')
const WebSocket = require('ws')
const { findMarkedLine } = require('../../fixtures/spin')
const { FIXTURES, startApp, waitUntil } = require('../support/app')

const FILE = join(FIXTURES, 'starvation/long-lived.js')

t.test('WebSockets and event streams', async (t) => {
  const app = await startApp(t, FILE)
  const openSocket = async (path) => {
    const socket = new WebSocket(app.url.replace('http', 'ws') + path)
    await once(socket, 'open')
    return socket
  }
  const openStream = async (path) => (await once(http.get(app.url + path, { agent: false }), 'response'))[0]
  const sendMessage = (socket, text) => {
    socket.send(text)
    return once(socket, 'message')
  }
  const waitForBlock = (route) => app.next('block', ({ request }) => request?.route === route)
  const sockets = await Promise.all(['/chat/SECRET', '/chat/b', '/feed'].map(openSocket))
  const streams = await Promise.all(['/events/raw', '/events/piped'].map(openStream))

  const { connections, requestsInFlight, memory } = await app.snapshot()
  t.same(connections, { open: 6, upgraded: 3, streaming: 2 })
  t.equal(requestsInFlight, 1, 'only the request for the snapshot')
  t.ok(memory.rssBytes > memory.heapUsedBytes)

  await app.get('/block')
  t.equal((await waitForBlock('/block')).delayedRequests, 0, 'they are not delayed requests')

  await sendMessage(sockets[1], 'light')
  await sendMessage(sockets[0], 'heavy')
  t.match(await waitForBlock('/chat/:room'), {
    request: { phase: 'handler' },
    origin: { function: 'onChat', file: FILE, line: findMarkedLine(FILE, 'chat') },
    delayedRequests: 0
  })
  await sendMessage(sockets[2], 'SECRET')
  t.match(await waitForBlock('/feed'), {
    origin: { function: 'onFeed', file: FILE, line: findMarkedLine(FILE, 'feed') }
  })
  t.notMatch(JSON.stringify([app.findings, app.logs()]), /SECRET/)

  sockets[0].close()
  for (const socket of sockets.slice(1)) socket.terminate()
  for (const stream of streams) stream.destroy()
  const closed = await waitUntil(async () => {
    const { connections } = await app.snapshot()
    return connections.open === 1 && connections.upgraded + connections.streaming === 0 && connections
  })
  t.same(closed, { open: 1, upgraded: 0, streaming: 0 })
})
