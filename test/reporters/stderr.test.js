const { execFileSync, spawn } = require('node:child_process')
const { once } = require('node:events')
const { closeSync, constants, mkdtempSync, openSync, rmSync } = require('node:fs')
const net = require('node:net')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const { createCleanEnv, parseJsonLines, waitUntil } = require('../support/app')

const script = require.resolve('../../fixtures/faults/full-stderr')

/** Each gives the end to write to, and a function that starts to read the other. */
const KINDS = {
  pipe(path) {
    execFileSync('mkfifo', [path])
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK)
    const writer = openSync(path, 'w')
    return { writer, release: () => closeSync(writer), read: () => new net.Socket({ fd, writable: false }) }
  },
  async socket(path) {
    const server = net.createServer({ pauseOnConnect: true }).listen(path)
    const writer = net.connect(path)
    const [[reader]] = await Promise.all([once(server, 'connection'), once(writer, 'connect')])
    server.close()
    return { writer, release: () => writer.destroy(), read: () => reader.resume() }
  }
}

const CASES = [
  ['pipe', 'plain'],
  ['pipe', 'inherited'],
  ['pipe', 'exit'],
  ['socket', 'plain'],
  ['socket', 'inherited']
]

t.jobs = 3

for (const [kind, setting] of CASES) {
  t.test(`a full ${kind} stops nothing: ${setting}`, async (t) => {
    const directory = mkdtempSync(join(tmpdir(), 'stderr-'))
    t.teardown(() => rmSync(directory, { recursive: true }))
    const { writer, release, read } = await KINDS[kind](join(directory, kind))
    const child = spawn(process.execPath, [script, setting], {
      env: createCleanEnv({ SIDE: 'plugin' }),
      stdio: ['pipe', 'pipe', writer]
    })
    t.teardown(() => child.kill('SIGKILL'))
    release()
    let [stdout, stderr] = ['', '']
    child.stdout.on('data', (chunk) => (stdout += chunk))
    await waitUntil(() => stdout.includes('the loop turns'))
    if (setting === 'exit') await waitUntil(() => child.exitCode !== null)
    const closed = once(
      read().on('data', (chunk) => (stderr += chunk)),
      'close'
    )
    await waitUntil(() => stderr.includes('\n'.repeat(4096)))
    await sleep(50)
    if (setting !== 'exit') child.stdin.end()
    await Promise.all([closed, waitUntil(() => child.exitCode !== null)])
    t.equal(child.exitCode, 0)
    if (setting === 'exit') return
    const logs = parseJsonLines(stderr)
    t.ok(
      logs.some(({ loopwatchDropped }) => loopwatchDropped > 0),
      'a later line counts what was dropped'
    )
    t.ok(logs.some(({ loopwatch }) => loopwatch?.request?.route === '/later'))
  })
}
