const { fork } = require('node:child_process')
const { once } = require('node:events')
const http = require('node:http')
const { join, resolve } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')

// tap uses this to put its loaders into every child, whatever environment the child is given.
require('process-on-spawn').removeAllListeners()

const FIXTURES = join(__dirname, '../../fixtures')
const TIMEOUT_MS = 30_000

/** The environment without tap's loaders and coverage, which would distort what a child times. */
const createCleanEnv = (extra) => ({
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(NODE_OPTIONS|NODE_V8_COVERAGE|_?TAP)/.test(name))
  ),
  ...extra
})

const parseJsonLines = (text) =>
  text
    .split('\n')
    .filter((line) => line.startsWith('{') && line.endsWith('}'))
    .map((line) => JSON.parse(line))

/** Polls until `read` gives something. The limit is generous: it only ends a test that has already failed. */
async function waitUntil(read, describe = () => String(read)) {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await sleep(10)) {
    const value = await read()
    if (value) return value
  }
  throw new Error(`Timed out waiting for ${describe()}`)
}

function send(base, { method = 'GET', url, headers, body }, agent) {
  return new Promise((resolve, reject) => {
    const request = http.request(base + url, { method, headers, agent }, async (response) => {
      const chunks = await response.toArray().catch(reject)
      resolve({ status: response.statusCode, body: chunks?.join('') })
    })
    request.on('error', reject).end(body)
  })
}

/** Starts a fixture in its own process, on a real socket. `t` kills it at the end, if a test is given. */
async function startApp(t, fixture, { options, server, execArgv = [], env, user, stderr = 'pipe' } = {}) {
  const child = fork(join(FIXTURES, 'serve.js'), [resolve(FIXTURES, fixture), JSON.stringify({ options, server })], {
    execArgv,
    env: createCleanEnv(env),
    stdio: ['pipe', 'pipe', stderr, 'ipc'],
    ...user
  })
  t?.teardown(() => child.kill('SIGKILL'))
  const agent = new http.Agent({ keepAlive: true })
  const ended = once(child, 'close')
  const app = { child, ended, url: undefined, findings: [], alerts: [], stdout: '', stderr: '' }
  child.stdout.on('data', (chunk) => (app.stdout += chunk))
  child.stderr?.on('data', (chunk) => (app.stderr += chunk))
  child.on('message', ({ url, finding, alert }) => {
    app.url ??= url
    if (finding) app.findings.push(finding)
    if (alert) app.alerts.push(alert)
  })
  await waitUntil(() => app.url ?? child.exitCode)
  if (app.url === undefined) throw new Error(`${fixture} did not start:\n${app.stderr}`)

  return Object.assign(app, {
    send: (request) => send(app.url, request, agent),
    get: (url) => app.send({ url }),
    snapshot: async () => JSON.parse((await app.get('/snapshot')).body),
    logs: () => parseJsonLines(`${app.stdout}\n${app.stderr}`),
    of: (kind) => app.findings.filter((finding) => finding.kind === kind),
    /** Waits for a finding of this kind. */
    next: (kind, matches = () => true) =>
      waitUntil(
        () => app.of(kind).find(matches),
        () => `a ${kind} among ${JSON.stringify(app.findings, null, 1)}\n${app.stderr}`
      ),
    clearFindings() {
      app.findings = []
      app.clearTime = Date.now()
    },
    /** Blocks once, and resolves to that finding. All earlier stalls have then been classified. */
    async sendMarker() {
      await app.get('/marker')
      const marker = await app.next('block', ({ request }) => request?.route === '/marker')
      app.findings = app.findings.filter((finding) => finding !== marker)
      return marker
    },
    /** The sampler's thread is still starting when the app first listens. */
    waitForSampler: () => waitUntil(async () => (await app.sendMarker()).stack),
    /** Keeps innocent requests in flight until the returned function is called. */
    startTraffic(connections = 4, url = '/innocent/1') {
      let isRunning = true
      const clients = Array.from({ length: connections }, async () => {
        while (isRunning) await app.get(url).catch(() => (isRunning = false))
      })
      return () => {
        isRunning = false
        return Promise.all(clients)
      }
    },
    /** Closes the app, which reports all that is pending, and waits for its process to end by itself. */
    async close() {
      agent.destroy()
      child.send('close')
      return (await ended)[0]
    }
  })
}

module.exports = { FIXTURES, createCleanEnv, parseJsonLines, startApp, waitUntil }
