// Needs a real Redis: .ci/databases starts one.

const { Queue } = require('bullmq')
const t = require('tap')
const { readExample } = require('../../fixtures/doc-example')
const { getReport } = require('../cli/run')
const { waitUntil } = require('../support/app')
const { GRAPHQL, createQuery } = require('./graphql')
const { startRecipe } = require('./program')

const { hostname: host, port } = new URL(process.env.REDIS_URL)
const connection = { host, port: Number(port) }
const queue = new Queue('reports', { connection })
t.teardown(() => queue.close())

const JOBS = `
  const connection = ${JSON.stringify(connection)}
  function processJob({ data }) {
    spin(100)
    if (data.fails) throw new Error('no such account')
    return 'sent'
  }`

async function runJob(name, data = {}) {
  const { id } = await queue.add(name, data)
  return waitUntil(async () => {
    const job = await queue.getJob(id)
    return job.finishedOn && job
  })
}

t.test('a worker that does not listen names its jobs, and keeps their results and errors', async (t) => {
  const app = startRecipe(t, 'BullMQ', JOBS, '')
  t.equal((await runJob('invoice')).returnvalue, 'sent')
  t.equal((await runJob('export', { fails: true })).failedReason, 'no such account')
  for (const name of ['invoice', 'export']) {
    const { msg } = await app.waitForBlock(({ operation }) => operation === name)
    t.match(msg, new RegExp(`^Job "${name}" blocked .* processJob`))
  }
  await app.stop()
})

t.test('two GraphQL operations and two jobs are four problems, the same in every process', async (t) => {
  const worker = readExample('recipes.md', 'BullMQ').replace(/.*loopwatch('|\))\n/g, '')
  const shutdownCode = "process.on('SIGTERM', () => worker.close().then(() => app.close()))"
  const after = `${worker}\n${shutdownCode}\nawait app.listen({ port: 0, host: '127.0.0.1' })`
  const logs = []
  for (const name of ['first process', 'second process']) {
    await t.test(name, async (t) => {
      const app = startRecipe(t, 'mercurius', GRAPHQL + JOBS, after)
      for (let round = 0; round < 2; round++) {
        for (const operation of ['Feed', 'Search']) await app.send('/graphql', createQuery(operation))
        for (const job of ['invoice', 'export']) t.equal((await runJob(job)).returnvalue, 'sent')
      }
      logs.push(await app.stop())
    })
  }
  const { problems } = await getReport(logs.join(''))
  const blocks = problems.filter(({ kind, operation }) => kind === 'block' && operation !== undefined)
  t.same(blocks.map(({ operation, count }) => `${operation} ${count}`).sort(), [
    'Feed 4',
    'Search 4',
    'export 4',
    'invoice 4'
  ])
})
