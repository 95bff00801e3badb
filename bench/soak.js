// Healthy mixed traffic at half capacity must raise nothing, and blocks injected among it must all be detected:
// .ci/databases node bench/soak.js [MINUTES=10] [BLOCK_COUNT=200]

const { createHash } = require('node:crypto')
const { once } = require('node:events')
const { readFile } = require('node:fs/promises')
const http = require('node:http')
const { setTimeout: sleep } = require('node:timers/promises')
const { promisify } = require('node:util')
const gzip = promisify(require('node:zlib').gzip)
const libraries = require('../fixtures/pools/libraries')
const { startServers } = require('../fixtures/pools/servers')
const { spin } = require('../fixtures/spin')
const { startApp } = require('../test/support/app')
const { DOCUMENT } = require('./server')

const BLOCKING_ROUTE_COUNT = 7
/** Keys of fixtures/pools/libraries.js. None is passed to watchPool(). */
const POOLS = ['postgres.js', 'mysql2', 'mssql', 'redis', 'undici Pool', 'http.Agent']
const POOL_LIMIT = 40
const MIX = [
  ...POOLS.map((_, index) => ({ url: `/pool-${index}` })),
  { url: '/transaction' },
  { url: '/fetch' },
  { url: '/hello' },
  { url: '/file' },
  { url: '/wait' },
  { url: '/render' },
  { url: '/zip' },
  { url: '/echo', method: 'POST', headers: { 'content-type': 'application/json' }, body: DOCUMENT }
]

/** Healthy use of every automatic pool. `/subscribe` opens connections that stay in use for the whole run. */
async function addPoolRoutes(app) {
  const urls = JSON.parse(process.env.URLS)
  const pools = await Promise.all(POOLS.map((library) => libraries[library](urls, POOL_LIMIT)))
  const [{ pool: sql }, { pool: agent }] = [pools[0], pools.at(-1)]
  for (const [index, { runQuery }] of pools.entries())
    app.get(`/pool-${index}`, async () => ({ result: await runQuery() }))
  app.get('/transaction', () => sql.begin(async (transaction) => [...(await transaction`select 1`)]))
  app.get('/fetch', async () => (await fetch(urls.http)).text())
  const streams = new AbortController()
  app.get('/subscribe', async () => {
    const { signal } = streams
    await sql.listen('events', () => {})
    const [response] = await once(
      http.get(`${urls.http}/endless`, { agent, signal }).on('error', () => {}),
      'response'
    )
    response.on('error', () => {}).resume()
    const { body } = await fetch(`${urls.http}/endless`, { signal })
    body.pipeTo(new WritableStream()).catch(() => {})
    return {}
  })
  app.addHook('onClose', async () => {
    streams.abort()
    await Promise.all(pools.map(({ close }) => close()))
  })
}

exports.routes = async (app) => {
  await addPoolRoutes(app)
  app.get('/hello', async () => ({ hello: 'world' }))
  app.get('/file', async () =>
    createHash('sha256')
      .update(await readFile(__filename))
      .digest('hex')
  )
  app.get('/wait', async () => JSON.parse(await sleep(10, DOCUMENT)))
  app.get('/render', async () => spin(2))
  app.get('/zip', () => gzip(DOCUMENT))
  app.post('/echo', async ({ body }) => body)
  for (let n = 0; n < BLOCKING_ROUTE_COUNT; n++) {
    app.get(`/injected-${n}/:ms`, async ({ params }) => {
      if (n % 2 === 1) await sleep(3)
      return spin(Number(params.ms))
    })
  }
}

async function measureCapacity(app) {
  let sentCount = 0
  const saturate = (ms, end = Date.now() + ms) =>
    Promise.all(
      Array.from({ length: 32 }, async () => {
        while (Date.now() < end) await app.send(MIX[sentCount++ % MIX.length])
      })
    )
  await saturate(4000)
  sentCount = 0
  await saturate(6000)
  return sentCount / 6
}

/** Open loop: requests go out on schedule whether or not replies come, up to a bound. */
async function sendAtRate(app, perSecond, isDone) {
  const start = Date.now()
  let [dueCount, sentCount, inFlightCount] = [0, 0, 0]
  for (; !isDone(); await sleep(2)) {
    for (; dueCount < ((Date.now() - start) * perSecond) / 1000; dueCount++) {
      if (inFlightCount >= 400) continue
      inFlightCount++
      app
        .send(MIX[sentCount++ % MIX.length])
        .catch(() => {})
        .finally(() => inFlightCount--)
    }
  }
  return sentCount
}

const countKinds = (findings) =>
  JSON.stringify(findings.reduce((counts, { kind }) => ({ ...counts, [kind]: (counts[kind] ?? 0) + 1 }), {}))

async function main(minutes = 10, blockCount = 200) {
  const { POSTGRES_URL: postgres, MYSQL_URL: mysql, REDIS_URL: redis } = process.env
  if (!postgres) throw new Error('Set the server URLs, or run: .ci/databases node bench/soak.js')
  using cleanup = new DisposableStack()
  const mockUrls = await startServers({ teardown: (stop) => cleanup.defer(stop) }, 'http', 'mssql')
  const env = { URLS: JSON.stringify({ postgres, mysql, redis, ...mockUrls }) }
  const calibrationApp = await startApp(undefined, __filename, { env })
  const perSecond = (await measureCapacity(calibrationApp)) / 2
  calibrationApp.child.kill()

  const app = await startApp(undefined, __filename, { env })
  await app.get('/subscribe')
  const end = Date.now() + minutes * 60_000
  const sentCount = await sendAtRate(app, perSecond, () => Date.now() > end)
  const { utilization, lag, pools } = await app.snapshot()
  const falsePositives = [...['block', 'hang', 'pool-starvation', 'pool-leak'].flatMap(app.of), ...app.alerts]
  console.log(
    `Node ${process.versions.node}: ${sentCount} healthy requests in ${minutes} min, ${perSecond.toFixed(0)}/s`
  )
  console.log(
    `utilization ${utilization}, p99 lag ${lag.p99Ms} ms, findings ${countKinds(app.findings)}, alerts ${app.alerts.length}`
  )
  console.log(`pools: ${pools.map(({ name, peakUsed }) => `${name} peak ${peakUsed}`).join(', ')}`)

  app.findings = []
  const injected = []
  const traffic = sendAtRate(app, perSecond, () => injected.length === blockCount)
  for (let n = 0; n < blockCount; n++) {
    const ms = 70 + ((n * 173) % 431)
    await app.get(`/injected-${n % BLOCKING_ROUTE_COUNT}/${ms}`)
    injected.push(`/injected-${n % BLOCKING_ROUTE_COUNT}/:ms`)
    await sleep(150)
  }
  await traffic
  await app.close()
  const blocks = app.of('block')
  const reported = blocks.filter(({ request }) => request?.route.startsWith('/injected'))
  const correctCount = injected.filter(
    (route, index) => reported[index]?.request.route === route && !reported[index].request.uncertain
  ).length
  // The requests that a block delayed can stall the loop again as they are served.
  const bursts = blocks.filter(({ cause }) => cause === 'burst')
  const others = blocks.filter((block) => !reported.includes(block) && !bursts.includes(block))
  console.log(
    `injected ${blockCount}, reported with the correct route ${correctCount}, bursts ${bursts.length}, other blocks ${others.length}`
  )
  for (const record of [...falsePositives, ...others]) console.log(JSON.stringify(record))
  process.exitCode = falsePositives.length + others.length === 0 && correctCount === blockCount ? 0 : 1
}

if (require.main === module) main(...process.argv.slice(2).map(Number))
