const { spawn } = require('node:child_process')
const { once } = require('node:events')
const fs = require('node:fs')
const net = require('node:net')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { text } = require('node:stream/consumers')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const t = require('tap')
const { runCli } = require('../cli/run')

function spin(ms) {
  for (const end = performance.now() + ms; performance.now() < end;);
}
const renderUser = () => spin(20)
const exportRows = () => spin(20)

async function createApp(t, options) {
  const logs = []
  const app = Fastify({ logger: { level: 'warn', stream: { write: (line) => logs.push(JSON.parse(line)) } } })
  await app.register(loopwatch, { thresholdMs: 10_000, ...options })
  app.get('/users/:id', async () => renderUser() ?? 'ok')
  t.teardown(() => app.close())
  await app.ready()
  return { app, logs }
}

function createSocketPath(t) {
  const directory = fs.mkdtempSync(join(tmpdir(), 'lw-'))
  t.teardown(() => fs.rmSync(directory, { recursive: true }))
  return { directory, path: join(directory, 'watch.sock') }
}

function sendLine(path, line) {
  const socket = net.connect(path)
  socket.write(line)
  return text(socket).then(JSON.parse)
}

function findGroups({ nodes }, name) {
  const containsName = (id) =>
    nodes[id - 1].callFrame.functionName === name || nodes[id - 1].children?.some(containsName)
  return nodes[0].children.filter(containsName).map((id) => nodes[id - 1].callFrame.functionName)
}

t.test('groups by route and job, runs one profile at a time, and ends on close', async (t) => {
  const { app } = await createApp(t)
  const pending = app.loopwatch.captureProfile({ durationMs: 60_000 })
  await t.rejects(app.loopwatch.captureProfile(), { code: 'LOOPWATCH_ERR_PROFILE_RUNNING' })
  for (let index = 0; index < 5; index++) {
    await app.inject('/users/1')
    await app.loopwatch.run('export', exportRows)
  }
  await app.close()
  const profile = await pending
  t.same(findGroups(profile, 'renderUser'), ['GET /users/:id'])
  t.same(findGroups(profile, 'exportRows'), ['job "export"'])
  await t.rejects(app.loopwatch.captureProfile(), { code: 'LOOPWATCH_ERR_NOT_WATCHING' })
})

t.test('validates its argument, and is empty when the plugin is disabled', async (t) => {
  for (const enabled of [true, false]) {
    const { app } = await createApp(t, { enabled })
    for (const options of [
      null,
      100,
      { duration: 100 },
      ...[9, 60_001, NaN, '50'].map((durationMs) => ({ durationMs }))
    ])
      await t.rejects(app.loopwatch.captureProfile(options), { code: 'LOOPWATCH_ERR_INVALID_ARGUMENT' })
    if (!enabled) t.same((await app.loopwatch.captureProfile()).samples, [])
  }
})

t.test('the socket is private, serves top and profile, and is removed on close', async (t) => {
  const { directory, path } = createSocketPath(t)
  const { app } = await createApp(t, { diagnosticsSocket: path })
  t.equal(fs.statSync(path).mode & 0o777, 0o600)
  t.same(fs.readdirSync(directory), ['watch.sock'])
  t.match(await runCli(['top', '--socket', path, '--once']), { code: 0, stdout: /lag/ })
  const output = join(directory, 'app.cpuprofile')
  t.match(await runCli(['profile', '--socket', path, '--duration', '50ms', '-o', output]), { code: 0, stdout: /Wrote/ })
  t.equal(JSON.parse(fs.readFileSync(output)).nodes[0].callFrame.functionName, '(root)')
  t.match(await sendLine(path, 'null\n'), { error: /"command" must be/ })
  t.match(await sendLine(path, 'x'.repeat(2000)), { error: /over 1024/ })
  t.match(await sendLine(path, '{"command":"profile","durationMs":1e9}\n'), { error: /10 to 60000/ })
  await app.close()
  t.notOk(fs.existsSync(path))
  t.match(await runCli(['profile', '--socket', path, '-o', output]), { code: 1, stderr: /set diagnosticsSocket/ })
  t.match(await runCli(['profile', '--socket', path, '--duration', '2m']), { code: 2, stderr: /10ms to 60s/ })
})

t.test('replaces a stale socket, and nothing else', async (t) => {
  const { directory, path } = createSocketPath(t)
  const script = "net.createServer().listen(process.argv[1], () => process.kill(process.pid, 'SIGKILL'))"
  await once(spawn(process.execPath, ['-e', script, path]), 'exit')
  t.ok(fs.statSync(path).isSocket())
  await createApp(t, { diagnosticsSocket: path })
  const file = join(directory, 'file')
  fs.writeFileSync(file, 'data')
  for (const [diagnosticsSocket, message] of [
    [path, /another server/],
    [file, /not a socket/],
    [join(directory, 'x'.repeat(110)), /too long/],
    [join(directory, 'missing', 'a'), /ENOENT/]
  ]) {
    const { app, logs } = await createApp(t, { diagnosticsSocket })
    await app.close()
    t.match(logs.find(({ err }) => err).err, { code: 'LOOPWATCH_ERR_DIAGNOSTICS_SOCKET', message })
  }
  t.equal(fs.readFileSync(file, 'utf8'), 'data')
  t.equal((await sendLine(path, '{"command":"snapshot"}\n')).result.pid, process.pid)
})

t.test('each cluster worker has its own socket, from the environment variable', async (t) => {
  const { directory, path } = createSocketPath(t)
  const script = join(directory, 'cluster.js')
  fs.writeFileSync(
    script,
    `const cluster = require('node:cluster')
    if (cluster.isPrimary) {
      Promise.all([1, 2].map(() => require('node:events').once(cluster.fork(), 'message'))).then(() => {
        console.log(require('node:fs').readdirSync(__dirname).join())
        cluster.disconnect()
      })
    } else {
      const app = require(${JSON.stringify(require.resolve('fastify'))})()
      app.register(require(${JSON.stringify(require.resolve('fastify-loopwatch'))})).ready(() => process.send('ready'))
    }`
  )
  const child = spawn(process.execPath, [script], { env: { LOOPWATCH_DIAGNOSTICS_SOCKET: path } })
  t.equal(await text(child.stdout), 'cluster.js,watch.sock.1,watch.sock.2\n')
  t.same(fs.readdirSync(directory), ['cluster.js'])
})
