const t = require('tap')
const { requireInternal } = require('../support/package')
const { formatFindingMessage, formatLocation, formatRepeatsMessage } = requireInternal('reporters/messages/finding')

const createFrame = (name, file) => ({ function: name, file, line: 7 })
const origin = createFrame('load', 'src/load.js')
const request = { id: 'req-1', method: 'GET', route: '/a', phase: 'handler' }
const routes = [{ method: 'GET', route: '/a', share: 0.8 }]
const pool = { name: 'db', limit: 2, used: 2 }

const formatMessage = (fields) =>
  formatFindingMessage({ kind: 'block', durationMs: 120, delayedRequests: 0, advice: 'Advice.', ...fields })

t.test('a location has the library, its functions and the origin, where known', async (t) => {
  const library = { package: 'csv', function: 'parse', hotFunction: 'scan' }
  const approximateOrigin = { ...origin, approximate: true }
  t.equal(formatLocation({}), '')
  t.equal(formatLocation({ library: { package: 'csv' } }), ' in csv')
  t.equal(formatLocation({ library: { package: 'csv', hotFunction: 'scan' } }), ' in csv (hot function scan)')
  t.equal(formatLocation({ library, origin }), ' in csv (parse, hot function scan), called from load (src/load.js:7)')
  t.equal(formatLocation({ origin: approximateOrigin }), ' at or below load (src/load.js:7) (approximate)')
})

t.test('each kind has a message', async (t) => {
  const cases = [
    [
      { cause: 'cpu', request, origin, delayedRequests: 2 },
      'GET /a (req-1, handler) blocked the event loop for 120 ms: CPU work in load (src/load.js:7). It delayed 2 other requests.'
    ],
    [
      { cause: 'cpu', request: { ...request, uncertain: true } },
      'CPU work blocked the event loop for 120 ms. It ran in the async context of GET /a (req-1), but may belong to another request.'
    ],
    [
      { kind: 'hang', cause: 'module-load', operation: 'sync' },
      'Job "sync" has blocked the event loop for 120 ms so far: module loading.'
    ],
    [
      { kind: 'sync-io', call: 'fs.statSync', request },
      'GET /a (req-1, handler) called fs.statSync, which blocked the event loop for 120 ms.'
    ],
    [{ kind: 'pause', cause: 'suspended' }, 'The event loop paused for 120 ms: the process was suspended.'],
    [
      { kind: 'saturation', routes, origin },
      'The event loop was saturated by short callbacks for 120 ms; loop time: GET /a 80%; hotspot in load (src/load.js:7).'
    ],
    [
      { kind: 'threadpool-starvation', threadPool: { size: 4 }, routes },
      'Jobs waited 120 ms for the libuv thread pool (4 threads); pool usage: GET /a 80%.'
    ],
    [
      { kind: 'pool-starvation', pool, routes },
      'Requests waited 120 ms for pool "db" (2 of 2 in use); holders: GET /a 80%.'
    ],
    [
      { kind: 'pool-leak', pool, request, returned: true },
      'GET /a (req-1, handler) released a connection of pool "db" (2 of 2 in use) after 120 ms.'
    ],
    [
      { kind: 'socket-churn', request, opened: 30 },
      'GET /a (req-1, handler) repeatedly opens new connections to one origin: 30 in 120 ms.'
    ]
  ]
  for (const [fields, expected] of cases) t.equal(formatMessage(fields), `${expected} Advice.`)
  t.equal(
    formatRepeatsMessage({ kind: 'block', count: 3, totalMs: 300, maxMs: 150, request }),
    'Suppressed 3 more block findings of GET /a: total 300 ms, maximum 150 ms.'
  )
})

t.test('background work is named only by what its stack shows', async (t) => {
  const getSubject = (stack, library) => formatMessage({ cause: 'cpu', stack, library }).split(' blocked')[0]
  const timerFrame = createFrame('processTimers', 'node:internal/timers')
  const tickFrame = createFrame('runNextTicks', 'node:internal/process/task_queues')
  const grpcFrame = createFrame('deserializeMessage', '/app/node_modules/@grpc/grpc-js/build/src/server.js')
  const grpcDispatchFrame = { ...grpcFrame, function: 'onReceiveHalfClose' }
  const metricFrame = createFrame('record', '/app/node_modules/@opentelemetry/sdk-metrics/Instruments.js')
  t.equal(getSubject([origin, timerFrame]), 'A timer callback')
  t.equal(getSubject([origin, tickFrame, timerFrame]), 'Work outside any known request')
  t.equal(getSubject([createFrame('decode', '/app/generated/rows.js'), grpcFrame]), 'gRPC message decoding')
  t.equal(
    getSubject([createFrame('deserializeToken', '/app/auth.js'), origin, grpcDispatchFrame]),
    'Work outside any known request',
    'a gRPC handler is not message decoding'
  )
  t.equal(
    getSubject([metricFrame, origin, timerFrame], { package: '@opentelemetry/sdk-metrics', function: 'record' }),
    'A timer callback',
    'recording a value is not an export'
  )
})
