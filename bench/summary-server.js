// The server of summaries.js: node summary-server.js WORKLOAD [LOG_FILE]. Without LOG_FILE, it has no plugin.

const { createHash } = require('node:crypto')
const { readFile } = require('node:fs/promises')
const { setTimeout: sleep } = require('node:timers/promises')
const { promisify } = require('node:util')
const gzip = promisify(require('node:zlib').gzip)
const { serve } = require('./compare')

const createOrders = (count) =>
  Array.from({ length: count }, (_, id) => ({
    id,
    customer: `customer ${(id * 7919) % 97}`,
    total: ((id * 104_729) % 10_000) / 100,
    items: [{ sku: `sku-${id % 31}`, quantity: 1 + (id % 4) }]
  }))

const CHUNK = Buffer.alloc(32_768)

/** Native work, whose cost does not depend on V8's optimization tier. */
function computeChecksum(iterationCount) {
  const hash = createHash('sha256')
  for (let index = 0; index < iterationCount; index++) hash.update(CHUNK)
  return hash.digest('hex')
}

/** Each returns `{ url: [requests in one slice of traffic, handler] }`. Replies must fit in one socket read. */
const WORKLOADS = {
  'final JSON.parse'() {
    const { z } = require('zod')
    const schema = z.array(z.object({ id: z.number(), customer: z.string().regex(/\d+$/), total: z.number().min(0) }))
    const [orders, json] = [createOrders(1000), JSON.stringify(createOrders(4000))]
    let cache
    async function reloadCache() {
      await sleep(1)
      cache = JSON.parse(json)
    }
    return {
      '/reload': [60, () => reloadCache().then(() => ({ count: cache.length }))],
      '/validate': [200, async () => ({ count: schema.parse(orders).length })],
      '/orders': [400, async () => orders.slice(0, 50)]
    }
  },
  allocation() {
    const lodash = require('lodash')
    const orders = createOrders(600)
    const addTax = () => orders.map((order) => ({ ...order, tax: order.total * 0.2, label: `#${order.id}`.split('') }))
    return {
      '/clone': [100, async () => ({ count: lodash.cloneDeep(orders).length })],
      '/tax': [300, async () => ({ count: addTax().length })]
    }
  },
  'awaits and I/O'() {
    const { parse } = require('csv-parse/sync')
    const csv = createOrders(500)
      .map(({ id, customer, total }) => `${id},"${customer}",${total}`)
      .join('\n')
    async function importCsv() {
      await readFile(__filename)
      const rows = parse(csv)
      await sleep(1)
      return { count: rows.length }
    }
    return {
      '/import': [150, importCsv],
      '/file': [400, async () => ({ bytes: (await readFile(__filename)).length })],
      '/archive': [200, async () => ({ bytes: (await gzip(csv)).length })]
    }
  },
  'cheap beside costly'() {
    const bcrypt = require('bcryptjs')
    const hash = bcrypt.hashSync('password', 6)
    return {
      '/login': [32, async () => ({ ok: bcrypt.compareSync('password', hash) })],
      '/health': [2000, async () => ({ ok: true })]
    }
  },
  'rendering and SQLite'() {
    const database = new (require('better-sqlite3'))(':memory:')
    const orders = createOrders(2000)
    database.exec('create table orders (id, customer, total)')
    const insert = database.prepare('insert into orders values (?, ?, ?)')
    for (const { id, customer, total } of orders) insert.run(id, customer, total)
    const selectTotals = database.prepare('select customer, sum(total) total from orders group by 1 order by 2 limit 5')
    const template = '<% for (const order of orders) { %><tr><td><%= order.customer %><td><%= order.total %><% } %>'
    const render = require('ejs').compile(template)
    return {
      '/page': [100, async () => ({ bytes: render({ orders }).length })],
      '/totals': [80, async () => selectTotals.all()]
    }
  }
}

/** A fixed amount of work for each request, as in one build of an app. */
const createBuild = () => ({
  '/checksum': [50, async () => computeChecksum(Number(process.env.ITERATION_COUNT))],
  '/health': [50, async () => ({ ok: true })]
})

async function main(workload, logFile) {
  const routes = Object.entries((WORKLOADS[workload] ?? createBuild)())
  const app = require('fastify')({
    logger: logFile !== undefined && { level: 'warn', stream: require('pino').destination(logFile) }
  })
  // The only summary is the one on close, which covers the whole run.
  if (logFile) await app.register(require('fastify-loopwatch'), { logLevel: 'info', summaryIntervalMs: 3_600_000 })
  for (const [url, [, handler]] of routes) app.get(url, handler)
  const requestCounts = Object.fromEntries(routes.map(([url, [count]]) => [url, count]))
  process.once('SIGTERM', () => app.close().then(() => process.exit()))
  await serve(app, () => ({ activeMs: performance.eventLoopUtilization().active, requestCounts }))
}

if (require.main === module) main(...process.argv.slice(2))

module.exports = { WORKLOADS, computeChecksum }
