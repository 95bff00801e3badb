const { once } = require('node:events')
const { createServer } = require('node:http')
const { join } = require('node:path')
const { stripVTControlCharacters } = require('node:util')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { renderLine } = requireInternal('cli/terminal')
const { renderDashboard } = requireInternal('cli/top/dashboard')
const snapshot = require('../../fixtures/logs/snapshot')
const { createAlert, createRequest, createFinding, createFrame } = require('../../fixtures/logs/records')
const { runCli, startCli } = require('./run')

const json = (body) => (_, response) => response.end(JSON.stringify(body))
const status = (code, headers) => (_, response) => response.writeHead(code, headers).end()

/** Assign to `handle` to change how it answers. */
async function serve(t, handle) {
  const server = createServer((request, response) => site.handle(request, response))
  const stop = () => server.close().closeAllConnections()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const site = { handle, stop, url: `http://127.0.0.1:${server.address().port}/loopwatch` }
  t.teardown(stop)
  return site
}

function watch(t, url, env) {
  const top = startCli(['top', url, '--interval', '0.1'], { env })
  t.teardown(() => top.child.kill())
  return top
}

t.test('one poll prints findings, counters and alerts as plain lines, and sends the headers', async (t) => {
  const { url } = await serve(t, (request, response) => {
    const allowed = request.headers.authorization === 'Bearer a:b' && request.headers['x-team'] === 'api'
    return (allowed ? json(snapshot()) : status(401))(request, response)
  })
  t.same(await runCli(['top', url, '--once', '--header', 'Authorization: Bearer a:b', '-H', 'X-Team:api']), {
    code: 0,
    stderr: '',
    stdout: `2027-01-14T09:00:00.000Z finding block: CPU work, 100 ms, GET /export at buildCsv (src/buildCsv.js:10)
2027-01-14T09:00:30.000Z pid 7 | lag p50 1 ms, p99 240 ms, max 480 ms | utilization 62% | blocked 15% | \
thread-pool wait p99 30 ms | requests 3 | connections 12 | pool db 5 of 5 in use, 0 idle, 9 waiting | routes GET /export 70%
2027-01-14T09:00:30.000Z alert lag: 240 ms, threshold 100 ms · GET /export in buildCsv
`
  })
})

t.test('a first answer that is no snapshot ends it with the cause, and no secret', async (t) => {
  const site = await serve(t)
  const cases = [
    [status(401), /HTTP 401 Unauthorized; pass .* --header/],
    [status(404), /HTTP 404 Not Found; the route must return app.loopwatch.snapshot\(\)/],
    [status(302, { location: '/login' }), /302 Found to \/login; redirects are not followed/],
    [(_, response) => response.end('<html>'), /the answer is not JSON/],
    [json({ ok: true }), /no snapshot \(expected .* in "version"/],
    [json([]), /no snapshot \(expected an object/],
    [json(snapshot({ lag: {} })), /expected a number .* in "lag.p50Ms"/],
    [json(snapshot({ version: 2 })), /format 2 is newer .* upgrade/],
    [(_, response) => response.write(Buffer.alloc(2 ** 21)), /over 1 MiB/]
  ]
  for (const [handle, stderr] of cases) {
    site.handle = handle
    const result = await runCli(['top', `${site.url.replace('//', '//me:secret@')}?token=secret`])
    t.match(result, { code: 1, stdout: /^$/, stderr })
    t.notMatch(result.stderr, 'secret')
  }
  site.stop()
  t.match(await runCli(['top', site.url]), { code: 1, stderr: `No snapshot from ${site.url}: connection refused.` })
})

t.test('it says for how long the server has not answered, and goes on when it does', async (t) => {
  const site = await serve(t, status(503))
  const top = watch(t, site.url)
  await top.until(/No answer for .*: HTTP 503/)
  site.handle = json(snapshot())
  await top.until(/lag p50[^]*lag p50/)
  t.equal(top.output.stdout.match(/ finding /g).length, 1, 'a finding is printed once')

  const held = []
  site.handle = (_, response) => held.push(response)
  const [, first, second] = await top.until(/No answer for ([\d.]+) s[^]*No answer for ([\d.]+) s/)
  t.ok(Number(second) > Number(first), 'the time grows while the request is open')

  site.handle = json(snapshot({ pid: 8 }))
  for (const response of held) response.destroy()
  await top.until(/pid 8/)
  site.stop()
  t.ok(await top.until(/No answer for .*: connection refused/))
})

t.test('in a terminal it fits the window, and gives the screen back when it is stopped', async (t) => {
  const cwd = t.testdir({ 'tty.js': 'Object.assign(process.stdout, { isTTY: true, columns: 40, rows: 12 })' })
  const { url } = await serve(t, json(snapshot()))
  const top = watch(t, url, { NODE_OPTIONS: `--require ${JSON.stringify(join(cwd, 'tty.js'))}` })
  await top.until(/Alerts/)
  top.child.kill()
  const { stdout } = await top.done
  t.ok(stdout.startsWith('\x1b[?1049h') && stdout.endsWith('\x1b[?1049l'))
  const lines = stripVTControlCharacters(stdout.split('\x1b[H')[1]).split('\n')
  t.equal(lines.length, 12)
  t.equal(Math.max(...lines.map(({ length }) => length)), 40)
  t.ok(lines.includes('Connections  12 open, 2 upgraded, 1 str…'))
})

t.test('the dashboard', async (t) => {
  const draw = (state, height) =>
    renderDashboard({ address: 'http://api/loopwatch', ...state }, height).map((line) =>
      renderLine(line, { isTTY: false })
    )

  const screen = draw({ snapshot: snapshot() }, 50).join('\n')
  const expected = [
    /Lag +p50 1 ms +p99 240 ms +max 480 ms/,
    /Utilization +█{12}·{8} 62%/,
    /Thread wait +p50 1 ms +p99 30 ms/,
    /4 threads, jobs: 6 crypto/,
    /12 open, 2 upgraded, 1 streaming · 3 requests in flight/,
    /lag +for 30 s +240 ms, threshold 100 ms/,
    /70% +26 s +GET \/export/,
    /db +5 of 5 in use, 0 idle, 9 waiting +p99 wait 120 ms/,
    /30 s ago +100 ms +block: CPU work +GET \/export +at buildCsv \(buildCsv.js:10\)/
  ]
  for (const pattern of expected) t.match(screen, pattern)
  t.match(draw({ snapshot: snapshot(), outage: { forMs: 75_000 } }, 24)[1], 'No answer for 1 min 15 s')

  const route = { method: 'GET', route: '/\x1b[2J', share: 0.02, loopMs: 5 }
  const crowded = snapshot({ routes: Array.from({ length: 40 }, () => route) })
  for (const height of [1, 10, 24, 30]) t.equal(draw({ snapshot: crowded }, height).length, height)
  t.match(draw({ snapshot: crowded }, 24).join('\n'), /by route \(37 more\)\n.*GET \/\\u001b\[2J[^]*Latest findings/)
})

t.test('it names jobs, operations and libraries, and does not blame an uncertain request', async (t) => {
  const job = { operation: 'mail\x1b' }
  const origin = { ...createFrame('render'), approximate: true }
  const findings = [
    createFinding({ operation: 'Feed', origin, library: { package: 'marked' } }),
    createFinding({ fingerprint: 'b', request: createRequest('/suspect', { uncertain: true }) })
  ].map(({ loopwatch }) => loopwatch)
  const alerts = [createAlert({ culprits: [{ ...job, totalMs: 5 }] }).loopwatchAlert]
  const { url } = await serve(t, json(snapshot({ findings, alerts, routes: [{ ...job, share: 0.5, loopMs: 5 }] })))
  const { stdout } = await runCli(['top', url, '--once'])
  t.match(stdout, 'GET /export "Feed" at or below render (src/render.js:10), in marked')
  t.match(stdout, 'routes job "mail\\u001b" 50%')
  t.match(stdout, 'threshold 100 ms · job "mail\\u001b"')
  t.match(stdout, 'Unknown request')
  t.notMatch(stdout, '/suspect')
})

t.test('prints time per request, hottest code, GC share and alert advice', async (t) => {
  const hotspots = [{ ms: 9, origin: { function: 'renderPage', file: 'src/page.js', line: 4 } }]
  const routes = [{ method: 'GET', route: '/page', share: 1, loopMs: 240, count: 10_000, hotspots }]
  const gc = { count: 900, totalMs: 15_000 }
  const culprits = [{ method: 'GET', route: '/page', library: { package: 'marked' }, advice: 'Cache it.', totalMs: 9 }]
  const alerts = [{ ...createAlert().loopwatchAlert, culprits, gc: { ...gc, share: 0.4, advice: 'Allocate less.' } }]
  const current = snapshot({ routes, gc, alerts })
  const { url } = await serve(t, json(current))
  const { stdout } = await runCli(['top', url, '--once'])
  const screen = renderDashboard({ address: url, snapshot: current }, 50)
    .map((line) => line.map((span) => (typeof span === 'string' ? span : span[1])).join(''))
    .join('\n')
  for (const output of [stdout, screen]) {
    t.match(output, /GET \/page:? +0\.024 ms\/request, at renderPage \(page\.js:4\)/)
    t.match(output, /gc [ █·]*25%/i)
    t.match(output, /GET \/page .*marked.*: Cache it\./)
    t.match(output, 'GC took 40% of the busy time: Allocate less.')
  }
})
