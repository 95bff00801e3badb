const { once } = require('node:events')
const http = require('node:http')
const { gunzipSync } = require('node:zlib')
const t = require('tap')
const { assertSameBehavior, getFindings, getDiagnostics, runSide } = require('../support/sides')

function assertWorks(t, run) {
  const block = getFindings(run, 'block').find(({ request, origin }) => request?.route === '/crunch' && origin)
  t.match(block, { cause: 'cpu', origin: { function: 'crunch' } }, 'a block has its origin')
  t.match(getFindings(run, 'sync-io'), { length: 1, 0: { call: 'fs.existsSync', request: { route: '/read' } } })
  t.strictSame(getDiagnostics(run), [])
}

t.jobs = 2

for (const order of ['before', 'after']) {
  for (const tool of ['graceful-fs', 'sinon', 'ses', 'idleThread'])
    t.test(`${tool}, loaded ${order} the plugin`, async (t) =>
      assertWorks(t, await assertSameBehavior(t, ['other-tools.js', tool, order]))
    )

  t.test(`Sentry's block integration, loaded ${order} the plugin`, async (t) => {
    let event
    const mock = http.createServer(async (request, response) => {
      const bytes = Buffer.concat(await request.toArray())
      const body = String(request.headers['content-encoding'] === 'gzip' ? gunzipSync(bytes) : bytes)
      if (body.includes('EventLoopBlocked') && body.includes('user-7')) event = body
      const seen = event && ['user-7', 'tenant-7', 'other-tools.js'].filter((text) => event.includes(text))
      response.end(JSON.stringify(seen ?? null))
    })
    t.teardown(() => mock.close())
    await once(mock.listen(0, '127.0.0.1'), 'listening')
    const host = `127.0.0.1:${mock.address().port}`
    const env = { MOCK_DSN: `http://key@${host}/1`, MOCK_URL: `http://${host}` }
    const run = await runSide('plugin', ['other-tools.js', 'sentry', order], { env })
    t.strictSame(run.printed.at(-1), ['user-7', 'tenant-7', 'other-tools.js'], 'its event has the user, tag and stack')
    assertWorks(t, run)
  })
}

t.test('--frozen-intrinsics', async (t) =>
  assertWorks(t, await assertSameBehavior(t, ['other-tools.js', 'none', 'before'], { flags: ['--frozen-intrinsics'] }))
)
