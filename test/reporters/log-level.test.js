const Fastify = require('fastify')
const t = require('tap')
const loopwatch = require('fastify-loopwatch')
const { parseJsonLines, startApp } = require('../support/app')

t.jobs = 2

/** Runs an app that makes two sync calls, and classifies its log lines. It has `onFinding` only if `listener` is null. */
async function getLogLines(t, [level, options, listener = 'none']) {
  const server = { logger: level && { level } }
  const app = await startApp(t, 'fleet/configurable-app.js', {
    server,
    options,
    env: listener ? { LISTENER: listener } : {}
  })
  await app.get('/exists')
  await app.get('/exists')
  await app.close()
  const classifyLines = (text) =>
    parseJsonLines(text).flatMap(({ loopwatch, loopwatchStarted, msg }) => {
      if (loopwatchStarted)
        return loopwatchStarted.version === 1 && loopwatchStarted.time > 1e12 ? 'started' : 'invalid'
      if (loopwatch) return loopwatch.kind === 'sync-io' ? 'finding' : []
      return msg.includes('logLevel') ? 'notice' : msg === 'incoming request' && level !== 'info' ? 'request' : []
    })
  return [classifyLines(app.stdout), classifyLines(app.stderr)]
}

for (const [name, setup, stdout, stderr] of [
  ['at info, the start line is logged', ['info'], ['started', 'finding'], []],
  ['with the logger disabled, only findings are written to stderr', [false], [], ['finding']],
  ['at error, dropped findings cause one notice', ['error'], ['notice'], []],
  ['with a silent logger, the notice is written to stderr', ['silent'], [], ['notice']],
  ['onFinding suppresses the notice', ['silent', {}, null], [], []],
  ['a channel subscriber suppresses the notice', ['silent', {}, 'channel'], [], []],
  ['logLevel enables only the plugin lines', ['silent', { logLevel: 'info' }], ['started', 'finding'], []],
  ['logLevel can disable the plugin lines', ['warn', { logLevel: 'silent' }], [], []],
  ['logLevel applies to stderr', [false, { logLevel: 'error' }], [], []]
])
  t.test(name, async (t) => t.strictSame(await getLogLines(t, setup), [stdout, stderr]))

t.test("the app's own type field is kept, and configure() changes the level", async (t) => {
  const lines = []
  const stream = { write: (line) => lines.push(JSON.parse(line)) }
  const app = Fastify({ logger: { level: 'silent', base: { type: 'api' }, stream } })
  await app.register(loopwatch, { logLevel: 'silent' })
  app.get('/', async () => require('node:fs').existsSync(__filename))
  await app.ready()
  app.loopwatch.configure({ logLevel: 'warn' })
  await app.inject('/')
  await app.close()
  t.has(
    lines.filter(({ loopwatch }) => loopwatch?.kind === 'sync-io'),
    [{ type: 'api' }]
  )
})
