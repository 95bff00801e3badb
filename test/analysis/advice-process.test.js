// Checks that current library releases still produce the stacks that the advice rules match.

const t = require('tap')
const { startApp, waitUntil } = require('../support/app')

const startScenario = (t, SCENARIO, server) =>
  startApp(t, 'advice/libraries.js', { env: { SCENARIO }, server, options: { thresholdMs: 30 } })

/** Requests the scenario's route, and returns the log message of the first block in a matching package. */
async function getBlockMessage(app, packagePattern) {
  await app.get('/run')
  const { fingerprint } = await app.next('block', ({ library }) => packagePattern.test(library?.package))
  const isBlockLine = ({ loopwatch }) => loopwatch?.fingerprint === fingerprint
  return (await waitUntil(() => app.logs().find(isBlockLine))).msg
}

t.test('a response schema that compiles on first use', async (t) => {
  const message = await getBlockMessage(await startScenario(t, 'serializer'), /^ajv$/)
  t.match(message, /^GET \/run .* compiled on first use.* serializerOpts\.compileValidators/)

  const fixedApp = await startScenario(t, 'serializer', { serializerOpts: { compileValidators: true } })
  t.same(await fixedApp.get('/run'), { status: 200, body: '{"widget":{"type":"widget24"}}' })
  await fixedApp.close()
  t.same(
    fixedApp.findings.filter(({ library }) => library?.package === 'ajv'),
    [],
    'the recommended option removes the block'
  )
})

t.test('a backtracking expression inside a library', async (t) => {
  t.match(
    await getBlockMessage(await startScenario(t, 'regexp'), /^emphasis$/),
    /in emphasis \(render, hot function isHorizontalRule\).* A regular expression in emphasis backtracks/
  )
})

t.test('a large gRPC message', async (t) => {
  t.match(
    await getBlockMessage(await startScenario(t, 'grpc'), /^(@grpc\/proto-loader|protobufjs)$/),
    /^gRPC message decoding blocked the event loop .* Use smaller messages/
  )
})

t.test('a metric export with many series', async (t) => {
  const app = await startScenario(t, 'metrics')
  await app.get('/run')
  const isExportLine = ({ loopwatch }) =>
    loopwatch?.library?.package === '@opentelemetry/sdk-metrics' && !loopwatch.request
  const { msg } = await waitUntil(() => app.logs().find(isExportLine))
  t.match(msg, /^OpenTelemetry metric export blocked the event loop .* high-cardinality attributes/)
})
