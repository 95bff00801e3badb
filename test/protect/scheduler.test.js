// The pacer, its scheduler and its dispatcher, on a simulated event loop.

const t = require('tap')
const { createStream, simulate } = require('../../fixtures/protect/simulation')
const { requireInternal } = require('../support/package')
const { assertProperty, fc, ms } = require('../support/property')
const { MAX_WAITING, Scheduler } = requireInternal('protect/scheduler')

const sumBy = (items, getValue) => items.reduce((sum, item) => sum + getValue(item), 0)
const filterBy = (requests, fields) =>
  requests.filter((request) => Object.entries(fields).every(([key, value]) => request[key] === value))
const getWaitMs = ({ startTime, receiveTime }) => startTime - receiveTime

function getPercentileMs(requests, fraction) {
  const latencies = requests.map(({ latencyMs }) => latencyMs).sort((a, b) => a - b)
  return latencies[Math.ceil(latencies.length * fraction) - 1]
}

const START_MS = 2000
/** Two requests for each route, one at a time, so that its cost is known at `START_MS`. */
const createWarmUp = (costs) =>
  [...costs, ...costs].map((costMs, index) => ({ time: index * 200, route: `/${index % costs.length}`, costMs }))

/** Clients of a cheap route that leave the loop no idle time. */
const createContention = (repeatUntil) =>
  Array.from({ length: 4 }, () => ({ time: START_MS - 50, route: '/cheap', costMs: 0.9, repeatUntil }))

const shares = fc.integer({ min: 5, max: 95 }).map((percent) => percent / 100)
const settings = fc.record({ share: shares, maxWaitMs: fc.integer({ min: 0, max: 2000 }) })
const costs = fc.array(ms(100, 2), { minLength: 1, maxLength: 4 })

/** Bursts over routes of constant cost. `extra` has arbitraries for more fields of each request. */
const createWorkload = (extra = {}) =>
  fc
    .tuple(costs, fc.array(fc.record({ gapMs: ms(30), index: fc.nat(3), ...extra }), { maxLength: 80, size: 'max' }))
    .map(([costs, requests]) => {
      let time = START_MS
      const arrivals = requests.map(({ gapMs, index, ...request }) => {
        time += gapMs
        return { ...request, time, route: `/${index % costs.length}`, costMs: costs[index % costs.length] }
      })
      return [...createWarmUp(costs), ...arrivals]
    })

function check(condition, detail) {
  if (!condition) throw new Error(JSON.stringify(detail))
}

assertProperty(t, 'the loop never idles while a request waits', createWorkload(), settings, (arrivals, settings) => {
  return simulate(arrivals, settings).idleWhileWaitingMs === 0
})

assertProperty(
  t,
  'every request has exactly one outcome, no job is rejected, and each route starts its requests in order',
  createWorkload({ awaitMs: ms(50), isJob: fc.boolean(), cancelAfterMs: fc.option(ms(500), { nil: undefined }) }),
  settings,
  (arrivals, settings) => {
    const { requests } = simulate(arrivals, settings)
    check(requests.length === arrivals.length && requests.every(({ outcome }) => outcome), 'missing outcome')
    check(filterBy(requests, { isJob: true, outcome: 'rejected' }).length === 0, 'rejected job')
    const served = filterBy(requests, { outcome: 'served' }).filter(({ time }) => time >= START_MS)
    for (const group of Map.groupBy(served, ({ route, isJob }) => route + isJob).values())
      for (const [index, request] of group.slice(1).entries())
        check(request.startTime >= group[index].startTime, request)
  }
)

assertProperty(
  t,
  'a request is started or rejected within 1.5 times maxWaitMs, 750 ms and two blocks, with or without contention',
  createWorkload({ awaitMs: fc.constantFrom(0, 0, 0, 20) }),
  settings,
  fc.boolean(),
  (arrivals, settings, hasContention) => {
    const { requests } = simulate([...arrivals, ...(hasContention ? createContention(4000) : [])], settings)
    const withoutAwait = arrivals.every(({ awaitMs }) => !awaitMs)
    // Requests that awaited can block back to back, and nothing is dispatched meanwhile.
    const stallMs = withoutAwait ? 0 : sumBy(filterBy(requests, { awaitMs: 20 }), ({ costMs }) => costMs)
    for (const request of requests) {
      const endTime = request.startTime ?? request.time + request.latencyMs
      check(endTime - request.receiveTime <= 1.5 * settings.maxWaitMs + 750 + 2 * 100 + stallMs + 10, request)
    }
  }
)

assertProperty(
  t,
  'no request is rejected that a FIFO server answers a block before half of maxWaitMs',
  createWorkload(),
  settings,
  fc.boolean(),
  (arrivals, settings, hasContention) => {
    const all = [...arrivals, ...(hasContention ? createContention(4000) : [])]
    const [fifo, scheduled] = [false, settings].map((each) =>
      simulate(all, each).requests.filter(({ route }) => route !== '/cheap')
    )
    // An arrival during a block is seen only at its end, so the scheduler's FIFO model can lag by one block.
    const limitMs = settings.maxWaitMs / 2 - Math.max(...arrivals.map(({ costMs }) => costMs))
    for (const [index, request] of scheduled.entries())
      check(request.outcome === 'served' || fifo[index].latencyMs > limitMs, [request, fifo[index]])
  }
)

assertProperty(
  t,
  'no starvation: under contention, backlogged routes get equal parts of share, and other work gets the rest',
  costs,
  shares,
  (costs, share) => {
    const [durationMs, endTime] = [4000, START_MS + 4000]
    const backlog = costs.flatMap((costMs, index) =>
      Array.from({ length: 3 + Math.ceil(durationMs / costs.length / costMs) }, () => ({
        time: START_MS,
        route: `/${index}`,
        costMs
      }))
    )
    const arrivals = [...createWarmUp(costs), ...backlog, ...createContention(endTime)]
    const { requests } = simulate(arrivals, { share, maxWaitMs: 300_000 })
    const started = requests.filter(({ startTime }) => startTime >= START_MS && startTime < endTime)
    const getLoopMs = (route) => sumBy(filterBy(started, { route }), ({ costMs }) => costMs)
    const blocksMs = sumBy(costs, (costMs) => costMs)
    for (const index of costs.keys()) {
      const loopMs = getLoopMs(`/${index}`)
      // Credit that a turn leaves unused expires, which costs up to 25% of the guarantee at these turn lengths.
      check(loopMs >= (0.75 * share * durationMs) / costs.length - blocksMs, { index, loopMs })
    }
    check(getLoopMs('/cheap') >= (1 - share) * durationMs * 0.98 - blocksMs, getLoopMs('/cheap'))
  }
)

const cheap = createStream({ route: '/cheap', costMs: 0.1, perSecond: 100, untilMs: 8000 })
const createFlood = (fields) => createStream({ route: '/a', costMs: 100, perSecond: 20, untilMs: 8000, ...fields })

for (const [name, flood, minServed] of [
  ['a block', createFlood(), 95],
  ['a block after an await', createFlood({ awaitMs: 20 }), 80],
  ['three routes', ['/a', '/b', '/c'].flatMap((route) => createFlood({ route, perSecond: 7 })), 95]
]) {
  t.test(`at twice capacity, other requests wait for one block: ${name}`, async (t) => {
    const { requests, records } = simulate(cheap.concat(flood))
    const others = filterBy(requests, { route: '/cheap', outcome: 'served' })
    t.equal(others.length, cheap.length)
    t.ok(getPercentileMs(others.slice(100), 0.99) <= 150)
    t.ok(filterBy(requests, { costMs: 100, outcome: 'served' }).length >= minServed)
    const ended = filterBy(records, { state: 'ended' })
    t.equal(
      sumBy(ended, ({ rejected }) => rejected),
      filterBy(requests, { outcome: 'rejected' }).length
    )
    t.same(
      [ended.length, records.length],
      Array.of(1, 2).map((n) => n * new Set(flood.map(({ route }) => route)).size)
    )
  })
}

t.test('a route of 2 ms is served between the blocks of a flood', async (t) => {
  const light = createStream({ route: '/light', costMs: 2, perSecond: 50, untilMs: 8000 })
  const served = filterBy(simulate([...light, ...createFlood()]).requests, { route: '/light', outcome: 'served' })
  t.equal(served.length, light.length)
  t.ok(getPercentileMs(served.slice(50), 0.99) <= 250)
})

for (const awaitMs of [0, 20]) {
  t.test(`a rare probe waits for two blocks at most, beside 12 clients that await for ${awaitMs} ms`, async (t) => {
    const clients = Array(12).fill({ time: 0, route: '/a', costMs: 100, awaitMs, repeatUntil: 35_000 })
    const probes = createStream({ route: '/probe', costMs: 0.1, perSecond: 0.1, fromMs: 4000, untilMs: 35_000 })
    const { requests } = simulate([...clients, ...probes])
    t.ok(getPercentileMs(filterBy(requests, { route: '/probe' }), 1) <= 201)
    t.same(filterBy(requests, { outcome: 'rejected' }), [])
  })

  const main = { route: '/main', costMs: 20, awaitMs, perSecond: 35, untilMs: 10_000 }
  const mapCost = (getCostMs) => createStream(main).map((request) => ({ ...request, costMs: getCostMs(request.time) }))
  for (const [name, arrivals] of Object.entries({
    'steady state': createStream(main),
    'a spike': [...createStream(main), ...createStream({ ...main, untilMs: 1500 })],
    'a cold start': mapCost((time) => (time === 0 ? 1000 : 20)),
    'CPU pressure': mapCost((time) => (time < 1500 ? 40 : 20))
  })) {
    t.test(`a route at 70% that awaits for ${awaitMs} ms is as fast as without protect: ${name}`, async (t) => {
      const [fifo, { requests, records }] = [simulate(arrivals, false), simulate(arrivals)]
      const getMedianMs = (requests) => getPercentileMs(requests.slice(-70), 0.5)
      t.same(filterBy(requests, { outcome: 'rejected' }), [])
      t.ok(getMedianMs(requests) <= 1.2 * getMedianMs(fifo.requests))
      if (name === 'steady state') t.same(records, [], 'nothing is reported')
    })
  }
}

t.test('the wait stays bounded when a route at 90% and cheap traffic at 40% overload the loop together', async (t) => {
  const others = createStream({ route: '/cheap', costMs: 0.5, perSecond: 800, untilMs: 30_000 })
  const { requests } = simulate([...others, ...createFlood({ perSecond: 9, untilMs: 30_000 })])
  t.ok(getPercentileMs(filterBy(requests, { route: '/a' }), 1) <= 1.5 * 3000 + 750 + 400)
  t.ok(getPercentileMs(filterBy(requests, { route: '/cheap' }), 0.99) <= 200)
})

t.test('a stale cost rejects nothing', async (t) => {
  const burst = Array(500).fill({ time: START_MS, route: '/0', costMs: 0.1 })
  const { requests } = simulate([...createWarmUp([150]), ...burst])
  t.equal(filterBy(requests, { outcome: 'served' }).length, 502)
  t.ok(getPercentileMs(requests.slice(2), 1) < 100)
})

t.test('when the cost rises, requests that are already queued time out', async (t) => {
  const { requests } = simulate([
    ...createWarmUp([2]),
    ...Array(500).fill({ time: START_MS, route: '/0', costMs: 100 })
  ])
  t.ok(filterBy(requests, { outcome: 'rejected' }).length >= 460)
  t.ok(Math.max(...filterBy(requests, { outcome: 'served' }).map(getWaitMs)) <= 3100)
})

t.test('a dry run delays nothing, and predicts waits and rejections', async (t) => {
  const arrivals = [...cheap, ...createFlood()]
  const [fifo, dryRun] = [simulate(arrivals, false), simulate(arrivals, { dryRun: true, maxWaitMs: 500 })]
  t.same(dryRun.requests, fifo.requests)
  t.match(dryRun.records, [
    { state: 'started', route: '/a', dryRun: true },
    { state: 'ended', longestWaitMs: 500 }
  ])
  t.ok(dryRun.records[1].rejected > 0)
  t.same(simulate(createFlood({ costMs: 20, perSecond: 35 }), { dryRun: true }).records, [], 'but none at 70%')
})

t.test('queues are bounded', async (t) => {
  const scheduler = new Scheduler(
    () => ({ share: 0.5, maxWaitMs: 300_000 }),
    () => 0
  )
  const flow = { costMs: 1 }
  const results = Array.from({ length: MAX_WAITING + 5 }, () => scheduler.enqueue(flow, { reject() {} }))
  t.same([scheduler.getSize(flow), results.filter(Boolean).length], [MAX_WAITING, 5])

  const jobs = Array(MAX_WAITING + 5).fill({ time: START_MS, route: '/0', costMs: 2, isJob: true })
  const { requests, records } = simulate([...createWarmUp([2]), ...jobs])
  t.equal(filterBy(requests, { outcome: 'served' }).length, jobs.length + 2)
  t.equal(records.at(-1).rejected, 0)
})
