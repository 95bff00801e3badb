const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const http = require('node:http')
const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const { startApp, waitUntil } = require('../../support/app')
const { hasOrigin } = require('../../support/blocks')

const file = require.resolve('../../../fixtures/stalls/kinds')
// On a busy machine, the origin can be its caller.
const findUpdateFrame = ({ stack }) => stack?.find((frame) => frame.function === 'renderUpdate')
const isBurst = (block) => block.cause === 'burst' && block.origin !== undefined && findUpdateFrame(block) !== undefined

async function broadcast(app, kind, count) {
  const replies = []
  // A few at a time, or taking them in would be a burst too.
  while (replies.length < count) {
    replies.push(...Array.from({ length: Math.min(20, count) }, () => app.get(`/subscribe/${kind}`)))
    await waitUntil(async () => Number((await app.get('/subscribers')).body) === replies.length)
  }
  await sleep(250)
  app.findings = []
  await Promise.all([app.get('/broadcast'), ...replies])
}

t.test('a burst past hangMs is logged while it lasts', async (t) => {
  const app = await startApp(t, file, { options: { hangMs: 300 } })
  await broadcast(app, 'promise', 400)
  const block = await app.next('block', isBurst)
  const { loopwatch: hang } = app.logs().findLast(({ loopwatch }) => loopwatch?.kind === 'hang')
  t.match(hang, { cause: 'burst', request: undefined, routes: [{ route: '/subscribe/promise' }] })
  t.equal(hang.origin.function, 'renderUpdate')
  t.ok(hang.durationMs <= block.durationMs)
})

t.test('requests that arrive during a block are counted, and each knows behind whom it waited', async (t) => {
  const app = await startApp(t, file)
  const getOnNewConnection = async (url) => {
    const [response] = await once(http.get(app.url + url, { agent: false }), 'response')
    return { body: (await response.toArray()).join('') }
  }
  await Promise.all(Array.from({ length: 41 }, () => app.get('/slow')))
  for (const [name, get] of Object.entries({ 'open connections': app.get, 'new connections': getOnNewConnection })) {
    app.findings = []
    const blocking = new Promise((resolve) => app.child.on('message', ({ blocking }) => blocking && resolve()))
    const culprit = app.get('/block/400')
    await blocking
    const replies = await Promise.all(Array.from({ length: 40 }, () => get('/delay')))
    await culprit
    const { delayedRequests, request } = await app.next('block', hasOrigin('crunch'))
    t.ok(Math.abs(delayedRequests - 40) <= 4, `${delayedRequests} of 40 on ${name}`)
    const delays = replies.flatMap(({ body }) => JSON.parse(body).delay ?? [])
    t.ok(delays.filter(({ behind }) => behind.id === request.id).length >= 36)
    t.has(delays[0], { upperBound: true, behind: { method: 'GET', route: '/block/:ms' } })
    t.ok(delays[0].ms >= 400)
  }
  await waitUntil(async () => (await app.get('/delay')).body === '{}')
})

t.test('nameless functions in two files of one name are two problems', async (t) => {
  const app = await startApp(t, 'stalls/shop/app.js')
  await app.waitForSampler()
  await app.get('/refresh')
  const findBlockIn = (name) => app.next('block', ({ origin }) => origin?.file.includes(name))
  const [users, orders] = [await findBlockIn('users'), await findBlockIn('orders')]
  t.equal(users.origin.function, orders.origin.function)
  t.not(users.fingerprint, orders.fingerprint)
})

t.test('UV_THREADPOOL_SIZE counts only if it was set in time', { skip: process.platform !== 'linux' }, async (t) => {
  for (const [WHEN, size] of Object.entries({ early: 16, late: 4 })) {
    const app = await startApp(t, 'stalls/pool-size.js', { env: { WHEN } })
    await app.get('/file')
    t.equal((await app.snapshot()).threadPool.size, size, WHEN)
  }
})

t.test('a route can set its own threshold', async (t) => {
  const app = await startApp(t, 'blocks/positions.js')
  for (let count = 0; count < 8; count++) await app.get('/tolerant')
  await app.get('/touchy')
  await app.close()
  t.same(
    app.of('block').flatMap(({ request }) => request?.route ?? []),
    ['/touchy']
  )
  t.same(app.of('saturation'), [], 'a tolerated block is not taken for saturation')
})

t.test('a block has its line, its message and the duration that a stopwatch measures', async (t) => {
  const incident = require.resolve('../../../fixtures/incidents/bcryptjs-login.cjs')
  const app = await startApp(t, 'timed-incident.js', { env: { INCIDENT: incident } })
  await app.waitForSampler()
  await app.send(require(incident).request)
  const block = await app.next('block', hasOrigin('verifyPassword'))
  const { holds } = JSON.parse((await app.get('/stopwatch')).body)
  const { start, end, queuedMs } = holds.find(
    (hold) => hold.start < block.time + block.durationMs / 2 && block.time < hold.end - 10
  )
  // The stopwatch also counts the time in which the thread waited for a CPU on either side of the block.
  t.ok(Math.abs(block.durationMs - (end - start)) <= 15 + queuedMs, `${block.durationMs} ms against ${end - start}`)
  t.match(readFileSync(incident, 'utf8').split('\n')[block.origin.line - 1], 'compareSync')
  const line = await waitUntil(() => app.logs().find(({ loopwatch }) => loopwatch?.fingerprint === block.fingerprint))
  t.match(line, {
    level: 40,
    loopwatch: { durationMs: block.durationMs },
    msg: /in bcryptjs .*called from verifyPassword/
  })
})

t.test('slow reporting is logged, and is no finding', async (t) => {
  const app = await startApp(t, 'stalls/slow-reporter.js')
  await app.get('/marker')
  await waitUntil(() => app.logs().find(({ msg }) => /reporting blocked the event loop for/.test(msg)))
  await app.close()
  t.same(app.logs().filter(({ loopwatch }) => loopwatch?.cause === 'cpu').length, 1)
})
