// Runs the recipes of docs/pools.md. Needs real servers: .ci/databases starts them, and gives their addresses.

process.env.AWS_EC2_METADATA_DISABLED = 'true'

const { execFileSync } = require('node:child_process')
const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const https = require('node:https')
const net = require('node:net')
const { join } = require('node:path')
const tls = require('node:tls')
const {
  CreateBucketCommand,
  GetObjectCommand,
  ListBucketsCommand,
  PutObjectCommand,
  S3Client
} = require('@aws-sdk/client-s3')
const { sql: drizzleSql } = require('drizzle-orm')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const { Kysely, MysqlDialect, PostgresDialect, sql: kyselySql } = require('kysely')
const pg = require('pg')
const t = require('tap')
const { runExample } = require('../../fixtures/doc-example')
const { waitUntil } = require('../support/app')
const urls = require('./server-urls')
const { repeatConcurrently } = require('./watched-app')

/** Fills a pool from `/hold`, and returns the finding for a request that then waits in `/query`. */
async function starvePool(t, limit, { setUp, hold, query, close }) {
  const findings = []
  const gate = Promise.withResolvers()
  const app = await Fastify({ logger: { level: 'error' } }).register(loopwatch, {
    onFinding: (finding) => findings.push(finding)
  })
  t.teardown(() => app.close())
  await setUp(app)
  app.get('/hold', () => hold(app, () => gate.promise).then(() => 'ok'))
  app.get('/query', async () => query(app).then(() => 'ok'))
  t.equal((await app.inject('/query')).body, 'ok')
  const holders = repeatConcurrently(limit, async () => app.inject('/hold'))
  await waitUntil(() => app.loopwatch.snapshot().pools[0]?.used === limit)
  const waiter = app.inject('/query').then()
  const finding = await waitUntil(() =>
    findings.find(({ kind, delayedRequests }) => kind === 'pool-starvation' && delayedRequests)
  )
  gate.resolve()
  t.same(new Set([await waiter, ...(await holders)].map(({ body }) => body)), new Set(['ok']))
  await close(app)
  return finding
}

const assertStarvation = (t, finding, name, limit) =>
  t.match(finding, { routes: [{ route: '/hold', share: 1 }], pool: { name, limit, used: limit }, deadlock: null })

t.test('Prisma', async (t) => {
  const { defineContract, postgres15, postgresDriver } = require('@prisma/orm-postgres/contract-builder')
  const { default: postgres } = require('@prisma/orm-postgres/runtime')
  const contract = defineContract(
    { requiredCapabilities: [...postgres15, ...postgresDriver] },
    ({ field, model, type }) => ({
      models: { Note: model('Note', { fields: { id: field.column(type.Int()).id() } }).sql({ table: 'prisma_note' }) }
    })
  )
  let pool
  function Pool(options) {
    pool = new pg.Pool(options)
    return pool
  }
  const finding = await starvePool(t, 10, {
    async setUp(app) {
      await runExample('pools.md', 'Prisma', { app, pg: { Pool }, postgres, contract, url: urls.postgres })
      await pool.query('create table if not exists prisma_note (id int primary key)')
    },
    hold: ({ db }, wait) => db.transaction(wait),
    query: ({ db }) => db.orm.public.Note.first(),
    close: ({ db }) => db.close().then(() => pool.end())
  })
  assertStarvation(t, finding, 'prisma', 10)
})

const DRIZZLE_SETUPS = {
  drizzle: (app) =>
    runExample('pools.md', 'Drizzle', {
      app,
      drizzle: require('drizzle-orm/node-postgres').drizzle,
      url: urls.postgres
    }),
  'auto:postgres.js': (app) =>
    void app.decorate('db', require('drizzle-orm/postgres-js').drizzle(require('postgres').default(urls.postgres))),
  'auto:mysql2': (app) => void app.decorate('db', require('drizzle-orm/mysql2').drizzle(urls.mysql))
}
for (const [name, setUp] of Object.entries(DRIZZLE_SETUPS)) {
  t.test(`Drizzle, as ${name}`, async (t) => {
    const finding = await starvePool(t, 10, {
      setUp,
      hold: ({ db }, wait) => db.transaction(wait),
      query: ({ db }) => db.execute(drizzleSql`select 1`),
      close: ({ db }) => db.$client.end()
    })
    assertStarvation(t, finding, name, 10)
  })
}

const KYSELY_SETUPS = {
  kysely: (app) => runExample('pools.md', 'Kysely', { app, pg, Kysely, PostgresDialect, url: urls.postgres }),
  'auto:mysql2': (app) =>
    void app.decorate(
      'db',
      new Kysely({ dialect: new MysqlDialect({ pool: require('mysql2').createPool(urls.mysql) }) })
    )
}
for (const [name, setUp] of Object.entries(KYSELY_SETUPS)) {
  t.test(`Kysely, as ${name}`, async (t) => {
    const finding = await starvePool(t, 10, {
      setUp,
      hold: ({ db }, wait) => db.transaction().execute(wait),
      query: ({ db }) => kyselySql`select 1`.execute(db),
      close: ({ db }) => db.destroy()
    })
    assertStarvation(t, finding, name, 10)
  })
}

/** Terminates TLS in front of the S3 server. Returns its URL and its self-signed certificate. */
async function startTlsProxy(t) {
  const [keyFile, certificateFile] = ['key.pem', 'certificate.pem'].map((name) => join(t.testdir(), name))
  const subject = ['-subj', '/CN=127.0.0.1', '-addext', 'subjectAltName=IP:127.0.0.1']
  const output = ['-keyout', keyFile, '-out', certificateFile]
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ed25519', '-nodes', ...subject, ...output], { stdio: 'ignore' })
  const [key, cert] = [keyFile, certificateFile].map((file) => readFileSync(file))
  const server = tls.createServer({ key, cert }, (socket) => {
    const upstream = net.connect(new URL(urls.s3).port, '127.0.0.1').on('error', () => socket.destroy())
    socket.on('error', () => {}).on('close', () => upstream.destroy())
    socket.pipe(upstream).pipe(socket)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => void server.close())
  return { endpoint: `https://127.0.0.1:${server.address().port}`, cert }
}

t.test('AWS SDK', async (t) => {
  const credentials = { accessKeyId: 'test', secretAccessKey: 'test' }
  const config = { endpoint: urls.s3, region: 'us-east-1', credentials, forcePathStyle: true, defaultsMode: 'standard' }
  const object = { Bucket: 'pools', Key: 'report' }
  const client = new S3Client(config)
  const { Buckets = [] } = await client.send(new ListBucketsCommand())
  if (!Buckets.some(({ Name }) => Name === object.Bucket)) await client.send(new CreateBucketCommand(object))
  await client.send(new PutObjectCommand({ ...object, Body: Buffer.alloc(1 << 20) }))
  client.destroy()
  const proxy = await startTlsProxy(t)
  tls.setDefaultCACertificates([proxy.cert])

  const setups = {
    'auto:http.Agent': (app) => void app.decorate('s3', new S3Client(config)),
    s3: (app) =>
      runExample('pools.md', 'AWS SDK', { app, https, S3Client, config: { ...config, endpoint: proxy.endpoint } })
  }
  for (const [name, setUp] of Object.entries(setups)) {
    await t.test(`unread bodies, as ${name}`, async (t) => {
      const finding = await starvePool(t, 50, {
        setUp,
        async hold({ s3 }, wait) {
          const { Body } = await s3.send(new GetObjectCommand(object))
          wait().then(() => Body.resume())
        },
        query: async ({ s3 }) => (await s3.send(new GetObjectCommand(object))).Body.transformToByteArray(),
        close: ({ s3 }) => s3.destroy()
      })
      assertStarvation(t, finding, name, 50)
    })
  }
})
