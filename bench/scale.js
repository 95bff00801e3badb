// Many connections, routes, requests and blocks: node bench/scale.js [all|connections|floods] [FACTOR=1]
// FACTOR multiplies the counts. It needs `ulimit -n` above the connection count, 10,000, plus 100.

const { once } = require('node:events')
const http = require('node:http')
const net = require('node:net')
const { json } = require('node:stream/consumers')
const { setTimeout: sleep } = require('node:timers/promises')
const { getHeapSnapshot } = require('node:v8')
const vm = require('node:vm')
const { spin } = require('../fixtures/spin')
const { requireInternal } = require('../test/support/package')
const { load, median, printTable, serve, start } = require('./compare')

const [part = 'all', factor = 1] = process.send ? [] : process.argv.slice(2)
const scaleCount = (count) => Math.ceil(count * factor)

const CONNECTION_COUNT = scaleCount(10_000)
const ROUTE_COUNT = 5000
const REQUEST_COUNT = scaleCount(1_000_000)
const NOT_FOUND_COUNT = scaleCount(200_000)
const BLOCK_COUNT = scaleCount(10_000)

/** Times the classification, the log line and the callbacks of each block, which are all that it adds to the loop. */
function instrumentReporting(reportsMs) {
  const { StallDetector } = requireInternal('detectors/stalls/stall-detector')
  const { beat } = StallDetector.prototype
  StallDetector.prototype.beat = function (observation) {
    const [start, since] = [performance.now(), this.pendingSince]
    const isWaiting = beat.call(this, observation)
    if (since !== undefined && since !== this.pendingSince && reportsMs.length < 200)
      reportsMs.push(performance.now() - start)
    return isWaiting
  }
}

async function runServer(tool, logging) {
  const { metrics } = require('@opentelemetry/api')
  const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics')
  const reader = new (class extends MetricReader {})()
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }))
  const state = { logLines: 0, blocks: 0, series: 0, reportsMs: [] }
  const app = require('fastify')({
    // A logger would keep each open request alive by itself, and hide it if we did.
    logger: logging === 'logging' && { level: 'warn', stream: { write: () => state.logLines++ } },
    keepAliveTimeout: 3_600_000
  })
  if (tool === 'loopwatch') {
    instrumentReporting(state.reportsMs)
    const onFinding = ({ kind, cause, request }) =>
      kind === 'block' &&
      cause !== 'burst' &&
      cause !== 'gc' &&
      Object.assign(state, { blocks: state.blocks + 1, lastRoute: request?.route })
    await app.register(require('fastify-loopwatch'), { onFinding })
  }
  await app.register(require('@fastify/websocket'))
  app.get('/keep-alive', async () => 'ok')
  app.get(
    '/sse',
    (_request, reply) => void reply.hijack().raw.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
  )
  app.get('/websocket', { websocket: true }, () => {})
  app.get('/block', async () => spin(100))
  app.get('/heap', (_request, reply) => reply.send(getHeapSnapshot()))
  app.get('/abort', () => sleep(20, 'late'))
  app.get('/abandon', () => {})
  for (let n = 0; n < ROUTE_COUNT; n++) app.get(`/route-${n}/:id`, async () => 'ok')
  let functionCount = 0
  const compileFunction = (name) =>
    vm.runInThisContext(`(function ${name}(spin) { spin(9) })`, { filename: `/app/${name}.js` })
  app.get('/distinct-stack', { config: { loopwatch: { thresholdMs: 3 } } }, async () =>
    compileFunction(`work${functionCount++}`)(spin)
  )
  app.get('/collect', async () => {
    const { scopeMetrics } = (await reader.collect()).resourceMetrics
    state.series = scopeMetrics
      .flatMap(({ metrics }) => metrics)
      .reduce((sum, { dataPoints }) => sum + dataPoints.length, 0)
  })
  await serve(app, () => {
    // The later passes drop the code of functions that have not run for a while.
    for (let pass = 0; pass < 8; pass++) globalThis.gc()
    return { ...state, heapBytes: process.memoryUsage().heapUsed }
  })
}

const startServer = (...args) => start([__filename, ...args], { execArgv: ['--expose-gc', '--no-compilation-cache'] })
const UPGRADE =
  'Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n'
const formatRequest = (url) => `GET ${url} HTTP/1.1\r\nHost: bench\r\n${url === '/websocket' ? UPGRADE : ''}\r\n`

function sendRequest(socket, url) {
  socket.write(formatRequest(url))
  return once(socket, 'data')
}

async function connect(port, url) {
  const socket = net.connect(port, '127.0.0.1').on('error', () => {})
  await sendRequest(socket, url)
  return socket
}

/** Sends `count` requests over 20 connections, whatever their status. */
function sendEach(port, count, getUrl) {
  let sentCount = 0
  const client = async () => {
    const socket = await connect(port, getUrl(sentCount++))
    while (sentCount < count) await sendRequest(socket, getUrl(sentCount++))
    socket.destroy()
  }
  return Promise.all(Array.from({ length: 20 }, client))
}

async function readSettledUsage({ usage }) {
  await sleep(1500)
  return usage()
}

/** From a heap snapshot, and without compiled code: `heapUsed` varies by more than all that we add. */
async function measureLiveBytes({ port }) {
  await sleep(1500)
  const [response] = await once(http.get(`http://127.0.0.1:${port}/heap`, { agent: false }), 'response')
  const { snapshot, nodes } = await json(response)
  const {
    node_fields: fields,
    node_types: [types]
  } = snapshot.meta
  const size = fields.indexOf('self_size')
  let bytes = 0
  for (let offset = 0; offset < nodes.length; offset += fields.length)
    if (!['code', 'native'].includes(types[nodes[offset]])) bytes += nodes[offset + size]
  return bytes
}

async function measureIdleConnections(tool, url) {
  const server = await startServer(tool)
  const openSockets = async (count) => {
    const sockets = []
    while (sockets.length < count)
      sockets.push(...(await Promise.all(Array.from({ length: 100 }, () => connect(server.port, url)))))
    return sockets
  }
  // Warm up, so that one-time allocations are in the baseline.
  for (const socket of await openSockets(scaleCount(2000))) socket.destroy()
  const before = await measureLiveBytes(server)
  const sockets = await openSockets(CONNECTION_COUNT)
  const bytes = ((await measureLiveBytes(server)) - before) / CONNECTION_COUNT
  await Promise.all([
    load(server.port, { url: '/keep-alive' }, 4000),
    sleep(30).then(() => connect(server.port, '/block'))
  ])
  const { lastRoute } = await readSettledUsage(server)
  server.stop()
  for (const socket of sockets) socket.destroy()
  return { bytes, lastRoute }
}

async function measureConnections() {
  const rows = []
  for (const url of ['/keep-alive', '/sse', '/websocket']) {
    const [bare, watched] = [await measureIdleConnections('bare', url), await measureIdleConnections('loopwatch', url)]
    rows.push([url.slice(1), Math.round(bare.bytes), Math.round(watched.bytes - bare.bytes), watched.lastRoute])
  }
  printTable([
    [`${CONNECTION_COUNT} idle connections`, 'heap bytes each, bare', 'added', 'block among them attributed to'],
    ...rows
  ])
}

async function measureFloods() {
  const server = await startServer('loopwatch', 'logging')
  const { port } = server
  const rows = []
  const addRow = async (name, work) => {
    await work
    ;(await connect(port, '/collect')).destroy()
    const { heapBytes, rssBytes, logLines, series, blocks } = await readSettledUsage(server)
    rows.push([name, (heapBytes / 2 ** 20).toFixed(1), (rssBytes / 2 ** 20).toFixed(0), blocks, logLines, series])
  }
  const abortRequests = async (count) => {
    for (let n = 0; n < count; n++) {
      const socket = net.connect(port, '127.0.0.1').on('error', () => {})
      await once(socket.end(formatRequest(n % 2 ? '/abort' : '/abandon')).resume(), 'close')
    }
  }
  const sendAcrossRoutes = (count) => sendEach(port, count, (n) => `/route-${n % ROUTE_COUNT}/${n}`)
  await addRow(
    `${scaleCount(ROUTE_COUNT * 20)} requests across ${ROUTE_COUNT} routes`,
    sendAcrossRoutes(scaleCount(ROUTE_COUNT * 20))
  )
  for (const half of ['first', 'second'])
    await addRow(
      `${half} half of ${REQUEST_COUNT} requests, 1% aborted`,
      Promise.all([sendAcrossRoutes(REQUEST_COUNT / 2), abortRequests(REQUEST_COUNT / 200)])
    )
  await addRow(
    `${NOT_FOUND_COUNT} distinct 404s`,
    sendEach(port, NOT_FOUND_COUNT, (n) => `/missing/${n}`)
  )
  const socket = await connect(port, '/keep-alive')
  const repeatRequest = async (url, count) => {
    for (let n = 0; n < count; n++) await sendRequest(socket, url).then(() => url === '/block' && sleep(40))
  }
  await addRow('30 blocks of 100 ms', repeatRequest('/block', 30))
  const { reportsMs } = await server.usage()
  for (const half of ['first', 'second'])
    await addRow(
      `${half} half of ${BLOCK_COUNT} blocks with distinct stacks`,
      repeatRequest('/distinct-stack', BLOCK_COUNT / 2)
    )
  socket.destroy()
  server.stop()
  printTable([['After', 'heap MB', 'resident MB', 'blocks so far', 'log lines so far', 'metric series'], ...rows])
  console.log(
    `Loop time to report a 100 ms block: ${median(reportsMs).toFixed(2)} ms (median), ${reportsMs[0].toFixed(2)} ms the first time\n`
  )
}

if (process.send) runServer(...process.argv.slice(2))
else if (part === 'connections') measureConnections()
else if (part === 'floods') measureFloods()
else measureConnections().then(measureFloods)
