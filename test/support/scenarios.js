// Stalls and their right answers, which are model-labelled. scripts/record-traces.js records each as a trace, on an idle
// machine and on a loaded one, for test/analysis/replay.test.js. Those marked `isLive` also run in a real process.
//
// `expected` lists every block of the scenario's kind. A request must be certain, and an origin exact, unless it says so.

const { once } = require('node:events')
const { readdirSync } = require('node:fs')
const net = require('node:net')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { FIXTURES, waitUntil } = require('./app')

const createPost = (url, type = 'application/json') => ({
  method: 'POST',
  url,
  headers: { 'content-type': type },
  body: '{}'
})

/** @param provoke A URL, a request, or a function of the app. */
const createScenario = (name, provoke, expected, flags) => ({
  name,
  provoke: typeof provoke === 'function' ? provoke : (app) => app.send(provoke.url ? provoke : { url: provoke }),
  expected: [expected].flat(),
  ...flags
})
const createGet = (url, expected, flags) => createScenario(url, url, { route: url, ...expected }, flags)
const LIVE = { isLive: true }

async function writeRaw(app, ...chunks) {
  const socket = net.connect(new URL(app.url).port, '127.0.0.1')
  for (const chunk of chunks) await sleep(50, socket.write(chunk))
  await once(socket, 'data')
  socket.resume().unref()
}

const writePipelined = (app, urls) =>
  writeRaw(app, urls.map((url) => `GET ${url} HTTP/1.1\r\nHost: a\r\n\r\n`).join(''))
const writeLateBody = (app, url, type) =>
  writeRaw(app, `POST ${url} HTTP/1.1\r\nHost: a\r\nContent-Type: ${type}\r\nContent-Length: 2\r\n\r\n`, '{}')

async function broadcast(app, url, count) {
  const replies = []
  // A few at a time, or accepting them would be a burst too.
  while (replies.length < count) {
    replies.push(...Array.from({ length: Math.min(20, count) }, () => app.get(url)))
    await waitUntil(async () => Number((await app.get('/subscribers')).body) === replies.length)
  }
  await sleep(250)
  app.clearFindings()
  await Promise.all([app.get('/broadcast'), ...replies])
}

const WORK = { cause: 'cpu', function: 'work', cpuMs: 120 }
const inWork = (route, phase) => ({ ...WORK, route, phase })

const positions = [
  ...Object.entries({
    hook: [
      '/earlier-hook',
      '/on-request',
      '/pre-handler-after-await',
      '/pre-serialization',
      '/on-send-after-await',
      '/on-response'
    ],
    handler: [
      '/earlier-route',
      '/earlier-plugin',
      '/error-handler',
      '/between-awaits',
      '/after-async-hook',
      '/timer',
      '/immediate',
      '/tick',
      '/fs-callback',
      '/stream',
      '/after-nested-scope',
      '/lost-context'
    ],
    serialization: ['/serialization', '/streamed-reply']
  }).flatMap(([phase, urls]) => urls.map((url) => createGet(url, inWork(url, phase), LIVE))),
  createScenario('the query string', '/query?slow', inWork('/query', 'parsing'), LIVE),
  createScenario('a 404', '/no-such-route', inWork(undefined, 'handler'), LIVE),
  createScenario('validation', createPost('/validation'), inWork('/validation', 'validation'), LIVE),
  ...[
    ['/parser', 'parsing', 'text/slow'],
    ['/parser', 'parsing', 'text/streamed'],
    ['/small-post', 'handler', 'application/json']
  ].flatMap(([url, phase, type]) => [
    createScenario(type, createPost(url, type), inWork(url, phase), LIVE),
    createScenario(`${type} with a late body`, (app) => writeLateBody(app, url, type), inWork(url, phase), LIVE)
  ]),
  ...['/on-request', '/on-response'].map((url) =>
    createScenario(
      `pipelined ${url}`,
      (app) => writePipelined(app, ['/innocent/1', url, '/innocent/2']),
      inWork(url, 'hook'),
      LIVE
    )
  )
]

const sendPair = (kind) => (app) => Promise.all([app.get(`/${kind}/a`), app.get(`/${kind}/b`)])
const createPair = (kind, expected, flags) =>
  createScenario(
    kind,
    sendPair(kind),
    ['a', 'b'].map((name) => ({ route: `/${kind}/${name}`, ...expected })),
    flags
  )

const causes = [
  createGet('/two-steps', { cause: 'cpu', function: 'secondStep', cpuMs: 500 }),
  createGet('/two-steps-with-await', { cause: 'cpu', function: 'secondStep', cpuMs: 500 }),
  createGet('/pbkdf2', { cause: 'cpu', function: 'deriveKey', call: 'crypto.pbkdf2Sync', library: undefined }, LIVE),
  createGet('/gzip', { cause: 'cpu', function: 'compress', call: 'zlib.*Sync' }),
  createGet(
    '/exec',
    { cause: 'sync-io', function: 'runTool', call: 'child_process.execSync', library: undefined },
    LIVE
  ),
  createGet('/parts', { cause: 'cpu', function: 'manyParts', cpuMs: 180 }),
  createGet('/many-ticks', { cause: 'cpu', function: 'secondStep', cpuMs: 400 }, LIVE),
  createGet('/ticks', { cause: 'microtasks', function: 'tickChain', cpuMs: 150 }, LIVE),
  createGet('/sort', { function: 'sortNumbers', isApproximate: true }),
  createGet('/encode', { function: 'encode', isApproximate: true }),
  createGet('/addon', { cause: 'cpu', isApproximate: true, library: undefined }),
  createGet('/batch', { cpuMs: 240 }, LIVE),
  createPair('same-turn', { cause: 'cpu', cpuMs: 100 }, LIVE),
  createPair('interleaved-0.3', { cause: 'microtasks', function: 'awaitChain' }, LIVE),
  createPair('interleaved-0.7', { cause: 'microtasks', function: 'awaitChain' }),
  createScenario(
    'two chains that overflow the trace buffer',
    sendPair('interleaved-0.01'),
    ['a', 'b'].map((name) => ({ route: `/interleaved-0.01/${name}` })),
    LIVE
  ),
  createScenario('work that yields to the loop', '/chunks', [], LIVE),
  createScenario(
    'the opener of a connection, once another request uses it',
    async (app) => {
      const opener = app.get('/opener')
      await app.next('block', ({ request }) => request?.route === '/opener')
      await Promise.all([app.get('/borrower'), opener])
    },
    [{ route: '/opener' }, { route: '/opener', isUncertain: true }],
    LIVE
  ),
  createScenario(
    'a loop that awaited before the plugin started',
    '/wake-worker',
    Array(2).fill({ hasRequest: false, function: 'worker' }),
    LIVE
  )
]

const CRUNCH = { function: 'crunch', cpuMs: 120 }
const createBurst = (kind) => ({
  cause: 'burst',
  hasRequest: false,
  topRoute: `/subscribe/${kind}`,
  function: 'renderUpdate'
})

const kindsUnderTraffic = [
  ...['/plain', '/awaited', '/awaits-again'].map((url) => createGet(url, { ...CRUNCH, phase: 'handler' })),
  createGet('/straight-after-reply', { ...CRUNCH, phase: 'after-reply' }, LIVE),
  createScenario(
    'a timer after the reply, once other requests have run',
    '/after-reply',
    { ...CRUNCH, route: '/after-reply', phase: 'after-reply', isUncertain: true },
    LIVE
  ),
  ...Object.entries({ '/start-consumer': '/publish', '/start-timer': '/make-due' }).map(([route, url]) =>
    createScenario(
      `work that ${route} set up long ago`,
      async (app) => {
        await sleep(300, await app.get(route))
        await app.get(url)
      },
      { ...CRUNCH, route, isUncertain: true }
    )
  )
]

const kinds = [
  createGet('/after-reply', { ...CRUNCH, phase: 'after-reply' }, LIVE),
  createGet('/after-send', { ...CRUNCH, phase: 'after-reply' }),
  ...['flat', 'deep'].map((shape) =>
    createScenario(`a library that recurses: ${shape}`, `/fork/${shape}`, {
      route: '/fork/:shape',
      function: 'forkProject',
      library: 'lodash'
    })
  ),
  // A broadcaster calls bound subscribers itself, and for 300 of them its own part nears the threshold.
  ...Object.entries({ promise: 300, bound: 120, stream: 300 }).map(([kind, count]) =>
    createScenario(
      `${count} subscribers: ${kind}`,
      (app) => broadcast(app, `/subscribe/${kind}`, count),
      createBurst(kind),
      kind === 'promise' && LIVE
    )
  ),
  createScenario(
    'three chains that take turns',
    (app) => broadcast(app, '/subscribe/chain', 3),
    Array(3).fill({ route: '/subscribe/chain', function: 'crunch' })
  ),
  createScenario(
    'a logger that sleeps while its pipe is full',
    (app) => {
      app.child.stdout.pause()
      return Promise.all([app.get('/audit'), sleep(800).then(() => app.child.stdout.resume())])
    },
    { route: '/audit', cause: 'sync-io', call: 'process.stdout.write' }
  )
]

const ROWS = '/rows/:parseMs/:formatMs'
const connections = [
  createScenario(
    'a driver parses rows in its socket callback',
    '/rows/120/0',
    { route: ROWS, phase: 'handler', library: 'row-driver', cpuMs: 120 },
    LIVE
  ),
  createScenario(
    'parsing and formatting pass the threshold only together',
    '/rows/40/40',
    { route: ROWS, cause: 'cpu', cpuMs: 80 },
    LIVE
  ),
  createScenario("the app's listener notifies a request", '/long-poll', {
    route: '/long-poll',
    function: 'formatRows',
    isUncertain: true
  }),
  createGet('/final-parse', { phase: 'handler', function: 'loadConfig', isApproximate: true }, LIVE),
  createGet('/final-parse-in-hook', { phase: 'hook', function: 'loadSession', isApproximate: true }),
  createScenario('300 subscribers in an optimized loop', (app) => broadcast(app, '/subscribe', 300), {
    cause: 'burst',
    hasRequest: false,
    topRoute: '/subscribe',
    function: /^(waitBusily|sendUpdate)$/,
    isApproximate: undefined
  })
]

function createQueueScenario(queue, job, expected, { suffix = '', ...flags } = {}) {
  const provoke = async (app) => {
    const first = app.get(`/first${suffix}/${queue}`)
    await waitUntil(async () => (await app.get('/is-queued')).body === 'true')
    await Promise.all([first, app.get(`/second${suffix}/${queue}/${job}`)])
  }
  return createScenario(`${queue}${suffix}, ${job}`, provoke, { function: 'renderReport', ...expected }, flags)
}

const JOBS = ['at-once', 'after-await', 'between-awaits', 'long']
const queues = [
  // These start a job in the context of the one before it.
  ...['p-limit', 'fastq', 'fastq-callback', 'own'].flatMap((queue) =>
    JOBS.map((job) =>
      createQueueScenario(queue, job, { route: '/first/:queue', isUncertain: true }, queue === 'fastq' && LIVE)
    )
  ),
  ...['p-queue', 'fastq-bound', 'own-bound'].flatMap((queue) =>
    JOBS.slice(0, 2).map((job) =>
      createQueueScenario(queue, job, { route: '/second/:queue/:job' }, queue === 'fastq-bound' && LIVE)
    )
  ),
  createQueueScenario(
    'fastq',
    'after-await',
    { route: '/first-detached/:queue', isUncertain: true },
    { suffix: '-detached', ...LIVE }
  ),
  ...['p-queue', 'p-limit', 'fastq'].map((queue) =>
    createScenario(`${queue} with one user`, `/alone/${queue}`, { route: '/alone/:queue', function: 'renderReport' })
  )
]

const createIncident = (file) => {
  const { request, expect } = require(join(FIXTURES, 'incidents', file))
  const expected = {
    ...(expect.route === null ? { hasRequest: false } : { route: expect.route }),
    cause: expect.causes[0],
    function: expect.fn ?? undefined
  }
  return {
    fixture: `incidents/${file}`,
    hasTraffic: !file.includes('after-reply'),
    scenarios: [createScenario('incident', request, expected)]
  }
}

const createReport = (name, provoke, expected, flags) => ({
  fixture: `stalls/reports/${name}.js`,
  scenarios: [createScenario('report', provoke, expected, flags)]
})

const listIncidents = () =>
  readdirSync(join(FIXTURES, 'incidents'))
    .filter((file) => file.endsWith('.cjs'))
    .map(createIncident)

/** Each group runs in one process. */
const GROUPS = [
  { fixture: 'blocks/positions.js', hasTraffic: true, scenarios: positions },
  { fixture: 'blocks/causes.js', scenarios: causes },
  { fixture: 'stalls/kinds.js', hasTraffic: true, scenarios: kindsUnderTraffic },
  { fixture: 'stalls/kinds.js', scenarios: kinds },
  { fixture: 'stalls/connections.js', hasTraffic: true, scenarios: connections },
  { fixture: 'stalls/queues.js', hasTraffic: true, scenarios: queues },
  createReport('single-flight-herd', (app) => Promise.all(Array.from({ length: 60 }, () => app.get('/catalog'))), {
    cause: 'burst',
    hasRequest: false,
    topRoute: '/catalog',
    function: 'readCatalog',
    isApproximate: undefined
  }),
  createReport('source-map-stack', '/items/7', {
    route: '/items/:id',
    function: 'describeError',
    library: 'source-map-support'
  }),
  createReport('spawn-large-rss', '/media/7', {
    route: '/media/:id',
    cause: 'sync-io',
    call: 'child_process.spawn',
    function: 'probeFile',
    isApproximate: undefined
  }),
  createReport('map-rehash', '/events/7', {
    route: '/events/:id',
    function: /^(remember|recordEvent)$/,
    isApproximate: undefined
  }),
  createReport(
    'sqlite-lock-wait',
    '/visits/7',
    { route: '/visits/:id', cause: 'sync-wait', function: 'saveVisit', library: undefined },
    LIVE
  ),
  createReport(
    'worker-big-result',
    '/rows',
    { route: '/rows', phase: 'handler', call: 'worker_threads.MessagePort' },
    LIVE
  )
]

module.exports = { GROUPS, listIncidents }
