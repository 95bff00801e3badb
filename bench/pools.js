// The CPU that watching a pool adds to a query or an outbound request through a route. The plugin is on in every server.
// It needs the servers of .ci/databases: .ci/databases node bench/pools.js [WORKLOAD...]

const { once } = require('node:events')
const http = require('node:http')
const { parseArgs } = require('node:util')
const { startServers } = require('../fixtures/pools/servers')
const { requireInternal } = require('../test/support/package')
const { compare, printTable, serve } = require('./compare')

const { POSTGRES_URL, MYSQL_URL, REDIS_URL, MONGODB_URL, HTTP_URL } = process.env
const SQL = "select $1::int as id, 'Ada' as name"

const createPgPool = () => new (require('pg').Pool)({ connectionString: POSTGRES_URL, idleTimeoutMillis: 0, max: 5 })
const createSql = () => require('postgres').default(POSTGRES_URL, { max: 5 })
const createRedisPool = () => require('redis').createClientPool({ url: REDIS_URL }, { maximum: 10 }).connect()
const createUndiciPool = () => new (require('undici').Pool)(HTTP_URL, { connections: 10 })
const requestText = async (pool) => (await pool.request({ origin: HTTP_URL, path: '/', method: 'GET' })).body.text()

/** With 20 clients, every pool but that of fetch() has a queue. `isExplicit` pools are passed to `watchPool()`. */
const WORKLOADS = {
  'postgres.js': { create: createSql, run: async (sql) => (await sql`select ${7}::int as id, 'Ada' as name`)[0] },
  'postgres.js-transaction': {
    create: createSql,
    run: (sql) => sql.begin(async (sql) => (await sql`select ${7}::int as id, 'Ada' as name`)[0])
  },
  mysql2: {
    create: () => require('mysql2/promise').createPool({ uri: MYSQL_URL, connectionLimit: 5 }),
    run: async (pool) => (await pool.query("select ? as id, 'Ada' as name", [7]))[0][0]
  },
  redis: { create: createRedisPool, run: (pool) => pool.echo('Ada') },
  'http.Agent': {
    create: () => new http.Agent({ keepAlive: true, maxSockets: 10 }),
    run: async (agent) => (await (await once(http.get(HTTP_URL, { agent }), 'response'))[0].toArray()).join('')
  },
  undici: { create: createUndiciPool, run: requestText },
  fetch: { create() {}, run: async () => (await fetch(HTTP_URL)).text() },
  pg: { isExplicit: true, create: createPgPool, run: async (pool) => (await pool.query(SQL, [7])).rows[0] },
  'pg-connect': {
    isExplicit: true,
    create: createPgPool,
    async run(pool) {
      const client = await pool.connect()
      return (await client.query(SQL, [7]).finally(() => client.release())).rows[0]
    }
  },
  mongodb: {
    isExplicit: true,
    create: () => new (require('mongodb').MongoClient)(MONGODB_URL, { maxPoolSize: 10 }).connect(),
    run: async (client) => ({ document: await client.db('bench').collection('users').findOne({ _id: 7 }) })
  },
  'redis-explicit': { isExplicit: true, create: createRedisPool, run: (pool) => pool.echo('Ada') },
  'undici-explicit': { isExplicit: true, create: createUndiciPool, run: requestText }
}

async function runServer({ create, run, isExplicit }, isWatched) {
  // No option disables the automatic pools, so the baseline removes their observers.
  const { CHANNEL_OBSERVERS } = requireInternal('pools/channels')
  if (!isWatched) for (const library of Object.keys(CHANNEL_OBSERVERS)) delete CHANNEL_OBSERVERS[library]
  const app = require('fastify')()
  await app.register(require('fastify-loopwatch'))
  const pool = await create()
  if (isWatched && isExplicit) app.loopwatch.watchPool(pool)
  app.get('/', () => run(pool))
  await serve(app)
}

async function main(names, { rounds, slice, control }) {
  if (!POSTGRES_URL) throw new Error('Set the server URLs, or run: .ci/databases node bench/pools.js')
  using cleanup = new DisposableStack()
  process.env.HTTP_URL = (await startServers({ teardown: (stop) => cleanup.defer(stop) }, 'http')).http
  const modes = ['unwatched', 'watched', ...(control ? ['control'] : [])]
  const rows = [[`Node ${process.version}`, 'unwatched, µs of CPU', ...modes.slice(1)]]
  for (const name of names) {
    const sides = Object.fromEntries(modes.map((mode) => [mode, [__filename, name, '--serve', mode]]))
    const plan = { processes: 3, rounds: Number(rounds), warmUpRounds: Number(rounds), slice: Number(slice) }
    const { unwatched, ...others } = await compare(sides, { url: '/' }, plan)
    rows.push([name, unwatched.cpuUs.toFixed(1), ...Object.values(others).map(({ ratio }) => `${ratio.toFixed(3)}x`)])
  }
  printTable(rows)
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    serve: { type: 'string' },
    rounds: { type: 'string', default: '20' },
    slice: { type: 'string', default: '1000' },
    // A second unwatched side, whose ratio shows the noise.
    control: { type: 'boolean' }
  }
})
if (values.serve) runServer(WORKLOADS[positionals[0]], values.serve === 'watched')
else main(positionals.length > 0 ? positionals : Object.keys(WORKLOADS), values)
