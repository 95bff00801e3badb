// The server that is measured: node server.js TOOL [logging|otel|graphql|histogram]...

const { executionAsyncResource } = require('node:async_hooks')
const { existsSync } = require('node:fs')
const { monitorEventLoopDelay } = require('node:perf_hooks')
const { setImmediate: nextIteration } = require('node:timers/promises')
const { serve } = require('./compare')
const { TOOLS } = require('./tools')

const [name, ...features] = process.argv.slice(2)

// The plugin keeps a tick alive, which speeds up V8. Every side does, so that it does not count as our saving.
const retainedTicks = []
process.nextTick(() => retainedTicks.push(executionAsyncResource()))

function startOpenTelemetry() {
  const { metrics } = require('@opentelemetry/api')
  const {
    AggregationTemporality,
    InMemoryMetricExporter,
    MeterProvider,
    PeriodicExportingMetricReader
  } = require('@opentelemetry/sdk-metrics')
  const { BatchSpanProcessor } = require('@opentelemetry/sdk-trace')
  const { registerTracing } = require('../fixtures/otel/sdk')
  const nullExporter = { export: (_spans, done) => done({ code: 0 }), shutdown: async () => {} }
  const exporter = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE)
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] }))
  registerTracing(new BatchSpanProcessor({ exporter: nullExporter }), { http: true })
}

const ROWS = Array.from({ length: 40 }, (_, id) => ({
  id,
  name: `item number ${id}`,
  tags: ['a', 'b'],
  price: id * 1.5,
  ok: true
}))
const DOCUMENT = JSON.stringify(ROWS)
const readRows = async () => JSON.parse(await nextIteration(DOCUMENT))
const increment = async (count) => count + 1

async function awaitMany(times) {
  let count = 0
  while (count < times) count = await increment(count)
  return count
}

/** 100 rows, each with an author from a DataLoader. */
function serveGraphql(app) {
  const DataLoader = require('dataloader')
  const posts = Array.from({ length: 100 }, (_, id) => ({ id, title: `post ${id}`, authorId: id % 20 }))
  const loadAuthors = (ids) => nextIteration(ids.map((id) => ({ id, name: `author ${id}` })))
  app.register(require('mercurius'), {
    schema:
      'type Author { name: String } type Post { id: Int title: String author: Author } type Query { posts: [Post] }',
    context: () => ({ authors: new DataLoader(loadAuthors) }),
    resolvers: {
      Query: { posts: () => nextIteration(posts) },
      Post: { author: (post, _args, { authors }) => authors.load(post.authorId) }
    }
  })
}

async function main() {
  if (features.includes('otel')) startOpenTelemetry()
  const histogram = features.includes('histogram') ? monitorEventLoopDelay({ resolution: 10 }) : undefined
  histogram?.enable()
  TOOLS[name].load?.()
  const app = require('fastify')({ logger: features.includes('logging') })
  await TOOLS[name].register?.(app)
  if (features.includes('graphql')) serveGraphql(app)
  app.get('/hello', async () => ({ hello: 'world' }))
  app.get('/typical/:id', async ({ params }) => {
    const [user, orders] = [await readRows(), await readRows()]
    return { id: params.id, user: user[0], orders: orders.slice(0, 5), steps: await awaitMany(10) }
  })
  app.post('/post', async ({ body }) => ({ rows: body.length }))
  app.get('/awaits', async () => ({ steps: await awaitMany(1000) }))
  app.get('/sync', async () => ({ exists: existsSync(__filename) }))
  // A histogram that nobody reads is collected, and stops.
  await serve(app, () => ({ lagSamples: histogram?.count }))
}

if (require.main === module) main()

module.exports = { DOCUMENT }
