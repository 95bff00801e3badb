const { hash } = require('node:crypto')
const { readFileSync } = require('node:fs')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const { startServers } = require('../../fixtures/pools/servers')
const { startApp } = require('../support/app')

const page = readFileSync(join(__dirname, '../../docs/fixes.md'), 'utf8')
const sections = page
  .split('\n## ')
  .map((text) => {
    const [before, after, module] = [...text.matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code)
    return { heading: text.split('\n')[0], before, after, module }
  })
  .filter(({ before }) => before !== undefined)

const expectBlock = (fields) => ({ kind: 'block', ...fields })
const LEAK_MS = 500

/** For each heading: what to send, and the finding expected from the first example. */
const CASES = {
  'A synchronous call': { finding: { kind: 'sync-io', advice: /fs\.promises\.readFile/ } },
  'Heavy computation': { finding: expectBlock({ origin: { function: 'countPrimes' }, advice: /worker thread/ }) },
  'A large result from a worker': {
    finding: expectBlock({ call: 'worker_threads.MessagePort', advice: /in the worker/ })
  },
  'A loop that never yields': { finding: expectBlock({ cause: 'microtasks', advice: /setImmediate/ }) },
  'Built on every request': { body: {}, finding: expectBlock({ library: { package: 'ajv' }, advice: /schema once/ }) },
  'A formatter for each value': { finding: expectBlock({ call: 'Intl', advice: /Intl formatter once/ }) },
  // The driver's parsing of the rows can block before Sequelize's hydration does.
  'Too many rows': { changesReply: true, finding: expectBlock({ advice: /fewer rows/ }) },
  Backtracking: {
    body: { name: `${'a'.repeat(23)}!` },
    finding: expectBlock({ call: 'RegExp', advice: /backtracks/ })
  },
  'A hash in JavaScript': {
    body: { password: 'secret' },
    changesReply: true,
    finding: expectBlock({ advice: /^bcryptjs .* even through its async API/ })
  },
  'Unbounded input': {
    body: Array.from({ length: 3000 }, (_, id) => ({ id })),
    changesReply: true,
    status: 400,
    finding: expectBlock({ request: { phase: 'validation' }, advice: /maxItems/ })
  },
  'A large reply': {
    changesReply: true,
    finding: expectBlock({ request: { phase: 'serialization' }, advice: /stream/ })
  },
  'A late import': { finding: expectBlock({ cause: 'module-load', advice: /at start-up/ }) },
  'A synchronous wait': { finding: expectBlock({ cause: 'sync-wait', advice: /a timer/ }) },
  'The same work many times': { parallel: 20, finding: expectBlock({ cause: 'burst', advice: /share the result/ }) },
  'A full thread pool': {
    body: Array(16).fill('secret'),
    changesReply: true,
    finding: { kind: 'threadpool-starvation', routes: [{ route: '/accounts' }] }
  },
  'A connection held too long': {
    pool: { waitMs: 200 },
    parallel: 2,
    finding: { kind: 'pool-starvation', routes: [{ route: '/quote' }] }
  },
  'A second connection': { pool: {}, changesReply: true, finding: { kind: 'pool-starvation', deadlock: true } },
  'A lost connection': {
    pool: { leakMs: LEAK_MS },
    status: 404,
    quietMs: LEAK_MS + 200,
    finding: { kind: 'pool-leak', advice: /finally/ }
  },
  'An agent for each call': { times: 15, finding: { kind: 'socket-churn' } }
}

const parseRoute = (code) => /app\.(?<method>get|post)\('(?<url>.*?)'/.exec(code).groups

/** Sends the requests of a case to the example's route, and returns the last response. */
async function sendRequests(app, code, { body, pool, parallel = 1, times = 1 }) {
  const request = { ...parseRoute(code), ...(body && { headers: { 'content-type': 'application/json' } }) }
  if (pool) await app.get(`/new-pool?options=${encodeURIComponent(JSON.stringify(pool))}`)
  app.findings.length = 0
  let replies
  for (let time = 0; time < times; time++) {
    const send = () => app.send({ ...request, body: JSON.stringify(body) })
    replies = await Promise.all(Array.from({ length: parallel }, send))
  }
  return replies[0]
}

/** Identifies a response body in a form that is short enough to print. */
const getDigest = ({ body }) => [body.slice(0, 200), hash('sha1', body)]

t.test('docs/fixes.md', async (t) => {
  t.same(
    sections.map(({ heading }) => heading),
    Object.keys(CASES)
  )
  const files = { 'package.json': '{}', 'terms.txt': 'Terms' }
  for (const [index, { before, after, module }] of sections.entries()) {
    Object.assign(files, { [`before-${index}.mjs`]: before, [`after-${index}.mjs`]: after })
    if (module) files[/^\/\/ (\S+)/.exec(module)[1]] = module
  }
  const { postgres, http } = await startServers(t, 'postgres', 'http')
  const env = { EXAMPLE_DIRECTORY: t.testdir(files), POSTGRES_URL: postgres, RATES_URL: http }
  const startExamples = (t, side) => {
    const EXAMPLES = sections.map((_, index) => `${side}-${index}.mjs`).join()
    return startApp(t, 'advice/fixes.js', { env: { ...env, EXAMPLES } })
  }
  const replies = new Map()

  await t.test('before', async (t) => {
    const app = await startExamples(t, 'before')
    for (const { heading, before } of sections) {
      const expected = CASES[heading].finding
      replies.set(heading, await sendRequests(app, before, CASES[heading]))
      const route = parseRoute(before).url
      const isOnRoute = ({ request, routes }) => (request ?? routes?.[0])?.route === route
      t.match(await app.next(expected.kind, isOnRoute), expected, heading)
    }
  })

  await t.test('after', async (t) => {
    const app = await startExamples(t, 'after')
    for (const { heading, after } of sections) {
      const { status = 200, changesReply, quietMs = 100 } = CASES[heading]
      const startTime = Date.now()
      const reply = await sendRequests(app, after, CASES[heading])
      await sleep(quietMs)
      // The host causes a pause, and all the examples together cause a collection.
      const findings = app.findings.filter(
        ({ kind, cause, time }) => kind !== 'pause' && cause !== 'gc' && time >= startTime
      )
      t.same(findings, [], heading)
      t.equal(reply.status, status)
      if (!changesReply) t.same(getDigest(reply), getDigest(replies.get(heading)), 'the reply is the same')
    }
  })
})
