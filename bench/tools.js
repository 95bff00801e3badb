// Each tool under comparison, set up as its own docs say. `load` runs before Fastify is required, and `register` after.
// `onReport` gets the tool's report of a block, reduced to `{ route, functions, durationMs, cause }`.

const { AsyncLocalStorage, createHook } = require('node:async_hooks')
const { once } = require('node:events')
const http = require('node:http')
const { promiseHooks } = require('node:v8')
const { gunzipSync } = require('node:zlib')

const THRESHOLD_MS = 50

const TOOLS = {
  bare: {},
  control: {},
  loopwatch: {
    register: (app, onReport) =>
      app.register(require('fastify-loopwatch'), {
        onFinding:
          onReport &&
          (({ kind, request, origin, durationMs, cause }) => {
            if (kind === 'block') onReport({ route: request?.route, functions: [origin?.function], durationMs, cause })
          })
      })
  },
  'loopwatch-protect': { register: (app) => app.register(require('fastify-loopwatch'), { protect: true }) },
  // Not a tool: the minimum that identifies the request of each callback. AsyncLocalStorage carries a number, and the
  // `before` hooks copy it to shared memory.
  floor: {
    register(app) {
      const [storage, cells] = [new AsyncLocalStorage(), new Int32Array(new SharedArrayBuffer(8))]
      function before() {
        cells[0] = storage.getStore() ?? 0
        cells[1]++
      }
      createHook({ before, trackPromises: false }).enable()
      promiseHooks.onBefore(before)
      let count = 0
      app.addHook('onRequest', (_request, _reply, done) => storage.run(++count, done))
    }
  },
  'under-pressure': {
    register: (app, onReport) =>
      app.register(require('@fastify/under-pressure'), {
        maxEventLoopDelay: THRESHOLD_MS,
        // It would shed load by default, which is not what is compared.
        pressureHandler: (_request, _reply, _type, durationMs) => void onReport?.({ functions: [], durationMs })
      })
  },
  sentry: {
    load() {
      const Sentry = require('@sentry/node')
      const { eventLoopBlockIntegration } = require('@sentry/node-native')
      Sentry.init({
        dsn: process.env.MOCK_DSN,
        // The default integrations would probe for a cloud environment.
        defaultIntegrations: false,
        integrations: [
          Sentry.httpIntegration(),
          Sentry.fastifyIntegration(),
          Sentry.requestDataIntegration(),
          eventLoopBlockIntegration({ threshold: 2 * THRESHOLD_MS, maxEventsPerHour: 1000 })
        ]
      })
    }
  },
  'blocked-at': {
    register(_app, onReport) {
      const report = (durationMs, stack) =>
        onReport?.({ durationMs, functions: stack.map((line) => /at (?:\S+\.)?(\w+) /.exec(line)?.[1]) })
      require('blocked-at')(report, { threshold: THRESHOLD_MS })
    }
  }
}

/** A mock of Sentry's service, on loopback. Child processes read its address from `MOCK_DSN`. */
async function startSentryMock(onReport = () => {}) {
  const server = http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray().catch(() => []))
    response.end()
    const envelope = String(request.headers['content-encoding'] === 'gzip' ? gunzipSync(body) : body)
    for (const { exception, transaction, request } of envelope.split('\n').filter(Boolean).map(JSON.parse)) {
      if (!exception) continue
      const functions = exception.values[0].stacktrace.frames.map((frame) => frame.function)
      onReport({ route: transaction?.split(' ')[1] ?? request?.url, functions })
    }
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  process.env.MOCK_DSN = `http://key@127.0.0.1:${server.address().port}/1`
}

const PEERS = ['under-pressure', 'sentry', 'blocked-at']

module.exports = { PEERS, TOOLS, startSentryMock }
