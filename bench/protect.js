// What `protect` does for the other routes, beside bare Fastify and @fastify/under-pressure.
//   node bench/protect.js [CASE...]       requests offered on a schedule for 8 s; all cases by default
//   node bench/protect.js probe           a probe every 10 s on a new connection, beside 12 clients of a blocking route
//   node bench/protect.js healthy [CASE...]  a main route at 70% of the loop, after a disturbance. Needs Linux's taskset
//   node bench/protect.js soak SECONDS    healthy traffic, in which nothing may be rejected or logged
//   node bench/protect.js idle            what it adds to a typical request that is not queued
// SIDES=protect,dry-run chooses the servers, CASE_SECONDS the length of a case, and VERBOSE=1 prints the pacing lines.

const { execFileSync, spawn } = require('node:child_process')
const http = require('node:http')
const { setTimeout: sleep } = require('node:timers/promises')
const { offer, send } = require('../fixtures/protect/offer')
const { compare, median, printTable, start } = require('./compare')

const SERVER = require.resolve('./protect-server')
const SIDES = process.env.SIDES?.split(',') ?? ['bare', 'under-pressure', 'protect']
const DURATION_MS = 1000 * Number(process.env.CASE_SECONDS ?? 8)

const get = (url, perSecond, rest) => ({ perSecond, request: () => ({ url }), ...rest })
const post = (url, perSecond, createBody, type = 'application/json') => ({
  perSecond,
  request: (index) => ({
    method: 'POST',
    url,
    headers: { 'content-type': type },
    body: JSON.stringify(createBody(index))
  })
})
const innocent = get('/innocent', 100)
const cheapOperation = post('/graphql', 100, () => ({ operationName: 'Me', ms: 0 }))
const costlyOperation = (getName) => post('/graphql', 20, (index) => ({ operationName: getName(index), ms: 100 }))

/** Every stream but `innocent` is costly. */
const CASES = {
  block: { innocent, block: get('/block', 20) },
  'after-await': { innocent, block: get('/after-await', 20) },
  parsing: { innocent, block: post('/parse', 20, () => ({}), 'text/slow') },
  hook: { innocent, block: get('/in-hook', 20) },
  saturation: { innocent, short: get('/block?ms=3', 500) },
  several: { innocent, a: get('/block', 20), b: get('/block-2', 10), c: get('/block-3?ms=50', 20) },
  rare: { innocent, rare: get('/rare', 1000) },
  alone: { block: get('/block', 9) },
  'one-block': {
    innocent,
    once: get('/block?ms=1500', 1, { fromMs: 1000, untilMs: 1001 }),
    sameRoute: get('/block?ms=0', 50)
  },
  operation: { innocent: cheapOperation, block: costlyOperation(() => 'Export') },
  'made-up-names': { innocent: cheapOperation, block: costlyOperation((index) => `Made${index}`) },
  'changing-names': { innocent: cheapOperation, block: costlyOperation((index) => `Made${Math.floor(index / 10)}`) },
  'parsed-operation': { innocent, block: post('/graphql', 20, () => ({ operationName: 'Big', ms: 0 }), 'text/slow') },
  jobs: { innocent, jobs: get('/jobs?count=20', 0.25) },
  ending: { innocent, block: get('/block', 20, { untilMs: 2000 }) }
}

const filterServed = (replies) => replies.filter(({ status }) => status === 200)
const formatPercent = (part, whole) => `${Math.floor((1000 * part.length) / whole.length) / 10}%`

/** Of those that were served. */
function formatP99(replies) {
  const times = filterServed(replies).map(({ ms }) => ms)
  const ms = times.sort((a, b) => a - b)[Math.ceil(times.length * 0.99) - 1]
  return ms === undefined ? '-' : `${Math.round(ms)} ms`
}

function getCase(cases, name) {
  if (!Object.hasOwn(cases, name)) throw new Error(`No case "${name}". They are: ${Object.keys(cases).join(', ')}.`)
  return cases[name]
}

async function runCase(side, streams, durationMs, disturb) {
  const hasOperations = Object.values(streams).some(({ request }) => request(0).url === '/graphql')
  const server = await start([SERVER, side, hasOperations ? 'operations' : ''])
  try {
    const [replies] = await Promise.all([offer(server.port, streams, { durationMs }), disturb?.(server.child.pid)])
    return { replies, pacings: side === 'protect' || side === 'dry-run' ? (await server.usage()).pacings : [] }
  } finally {
    server.stop()
  }
}

async function compareSides(names) {
  const rows = [['Case', 'Server', 'Others served', 'Their p99 after 1 s', 'Costly served', 'Pacing']]
  for (const name of names) {
    for (const side of SIDES) {
      const { replies, pacings } = await runCase(side, getCase(CASES, name), DURATION_MS)
      const { innocent, ...costly } = replies
      const count = (state) => pacings.filter(({ loopwatchPacing }) => loopwatchPacing.state === state).length
      if (process.env.VERBOSE) for (const { msg } of pacings) console.error(msg)
      rows.push([
        name,
        side,
        innocent ? formatPercent(filterServed(innocent), innocent) : '-',
        innocent ? formatP99(innocent.filter(({ atMs }) => atMs >= 1000)) : '-',
        Object.values(costly)
          .map((each) => `${filterServed(each).length} of ${each.length}`)
          .join(', '),
        side === 'protect' || side === 'dry-run' ? `${count('started')} started, ${count('ended')} ended` : '-'
      ])
    }
  }
  printTable(rows)
}

async function measureProbes() {
  const rows = [['Server', 'Probes at 2, 12 and 22 s', 'Blocking requests served']]
  for (const side of SIDES) {
    const { port, stop } = await start([SERVER, side])
    const sendNow = (url, agent) => send(port, { url }, { agent, dueAt: performance.now(), timeoutMs: 10_000 })
    const agent = new http.Agent({ keepAlive: true })
    const replies = []
    let isRunning = true
    const clients = Array.from({ length: 12 }, async () => {
      while (isRunning) replies.push(await sendNow('/block', agent).finally(() => sleep(100)))
    })
    const probes = await Promise.all(
      [2000, 12_000, 22_000].map((ms) => sleep(ms).then(() => sendNow('/innocent', false)))
    )
    isRunning = false
    await Promise.all(clients)
    stop()
    const results = probes.map(({ status, ms }) => `${Math.round(ms)} ms${status === 200 ? '' : ` (${status})`}`)
    rows.push([side, results.join(', '), `${filterServed(replies).length} of ${replies.length}`])
  }
  printTable(rows)
}

/** Halves the CPU time of the server's main thread from 1 s to 4 s. */
async function runNeighbour(pid) {
  await sleep(1000)
  execFileSync('taskset', ['-pc', '0', String(pid)])
  spawn('taskset', ['-c', '0', process.execPath, '-e', 'while (performance.now() < 3000);'], { stdio: 'ignore' })
}

const createMainStream = (path, rest) => get(`${path}?ms=20`, 35, rest)

/** Each disturbance leaves about 0.6 s of work, which the spare 30% of the loop drains in 2 s. `fromMs` is 3 s after that. */
const HEALTHY_CASES = {
  steady: { main: createMainStream('/block'), fromMs: 1000 },
  'steady-await': { main: createMainStream('/after-await'), fromMs: 1000 },
  spike: { main: createMainStream('/block'), extra: createMainStream('/block', { untilMs: 1500 }), fromMs: 6500 },
  'cold-start': { main: createMainStream('/cold'), fromMs: 6500 },
  neighbour: { main: createMainStream('/block'), disturb: runNeighbour, fromMs: 9000 }
}

async function compareHealthy(names) {
  const rows = [['Case', 'Server', 'Not served, whole run', 'Median after recovery']]
  for (const name of names) {
    const { fromMs, disturb, ...streams } = getCase(HEALTHY_CASES, name)
    for (const side of SIDES) {
      const { replies } = await runCase(side, { ...streams, innocent: get('/innocent', 8) }, fromMs + 2000, disturb)
      const all = Object.values(replies).flat()
      const latencies = filterServed(replies.main.filter(({ atMs }) => atMs >= fromMs)).map(({ ms }) => ms)
      rows.push([
        name,
        side,
        `${all.length - filterServed(all).length} of ${all.length}`,
        `${median(latencies).toFixed(1)} ms`
      ])
    }
  }
  printTable(rows)
}

/** One route takes most of the busy time, one blocks now and then, and one is slow but seldom asked for. */
async function runSoak(seconds) {
  if (!(seconds > 0)) throw new Error('Give the duration in seconds: node bench/protect.js soak 600')
  const streams = {
    innocent,
    typical: get('/typical', 200),
    busy: get('/block?ms=1', 200),
    rare: get('/rare', 100),
    report: get('/block-2?ms=40', 0.5),
    graphql: cheapOperation
  }
  const { replies, pacings } = await runCase('protect', streams, seconds * 1000)
  const all = Object.values(replies).flat()
  printTable([
    ['Seconds', 'Requests', 'Served', 'p99', 'Pacing lines'],
    [seconds, all.length, formatPercent(filterServed(all), all), formatP99(all), pacings.length]
  ])
  for (const { msg } of pacings) console.log(msg)
  if (pacings.length > 0 || filterServed(all).length < all.length) process.exitCode = 1
}

async function measureOverhead() {
  const server = require.resolve('./server')
  const sides = { off: [server, 'loopwatch'], 'off again': [server, 'loopwatch'], on: [server, 'loopwatch-protect'] }
  const results = await compare(sides, { url: '/typical/1' }, { rounds: 20, slice: 1000, warmUpRounds: 10 })
  printTable([
    ['protect', 'CPU per request', 'Ratio'],
    ...Object.entries(results).map(([name, { cpuUs, ratio }]) => [name, `${cpuUs.toFixed(1)} µs`, ratio.toFixed(3)])
  ])
}

const [first, ...rest] = process.argv.slice(2)
if (first === 'soak') runSoak(Number(rest[0]))
else if (first === 'probe') measureProbes()
else if (first === 'healthy') compareHealthy(rest.length > 0 ? rest : Object.keys(HEALTHY_CASES))
else if (first === 'idle') measureOverhead()
else compareSides(first === undefined ? Object.keys(CASES) : [first, ...rest])
