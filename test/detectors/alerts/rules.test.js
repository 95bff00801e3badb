// The rules of the detector, with simulated intervals and a simulated clock.

const t = require('tap')
const { requireInternal } = require('../../support/package')

const { Alerts } = requireInternal('detectors/alerts')
const { formatAlertMessage } = requireInternal('reporters/messages/alert')

const ROUTE = { name: { method: 'GET', route: '/report' } }
const ORIGIN = { function: 'render', file: '/app/report.js', line: 7 }

function createDetector(options) {
  const state = { options, time: 0, threadPoolWaitMs: 0, poolWaitMs: 0 }
  const emitted = []
  const detector = new Alerts(
    {
      getOptions: () => state.options,
      getEpochTime: () => state.time,
      getThreadPoolWaitMs: () => state.threadPoolWaitMs,
      getPoolWaitMs: () => state.poolWaitMs,
      formatMessage: formatAlertMessage
    },
    (alert) => emitted.push(alert)
  )

  /** Runs `count` equal intervals, in which `ROUTE` uses all the busy time. */
  function tick(count, { lagMs = 1, hotspots = [], threadPoolWaitMs = 0, poolWaitMs = 0, ...fields } = {}) {
    const stats = { durationMs: 1000, busyMs: 100, blockedMs: 0, stoppedMs: 0, gc: { count: 0, totalMs: 0 }, ...fields }
    const { durationMs, busyMs, blockedMs, stoppedMs } = stats
    for (let index = 0; index < count; index++) {
      Object.assign(state, { time: state.time + durationMs + stoppedMs, threadPoolWaitMs, poolWaitMs })
      if (blockedMs > 0)
        detector.onFinding({
          kind: 'block',
          request: ROUTE.name,
          origin: ORIGIN,
          fingerprint: 'a',
          durationMs: blockedMs
        })
      detector.tick({
        ...stats,
        end: state.time,
        lag: { p50Ms: 0, p99Ms: lagMs, maxMs: lagMs },
        lagValuesMs: [],
        routes: [{ route: ROUTE, ms: busyMs, count: 100, sampledMs: busyMs, sampleCount: 10, hotspots }],
        background: []
      })
    }
  }

  const getTransitions = () => emitted.map(({ name, state, time }) => [name, state, time])
  return { detector, emitted, state, tick, getTransitions }
}

const createStall = (ms) => ({ durationMs: ms + 500, busyMs: ms, blockedMs: ms, lagMs: ms })

for (const [name, option, overload, firingTime, resolvedTime] of [
  ['lag', 'lagMs', { lagMs: 200 }, 6000, 44_000],
  ['utilization', 'utilization', { busyMs: 1000 }, 10_000, 43_000],
  ['blocked', 'blockedShare', { busyMs: 500, blockedMs: 500 }, 3000, 48_000],
  ['threadpool', 'threadPoolWaitMs', { threadPoolWaitMs: 200 }, 6000, 44_000],
  ['pool', 'poolWaitMs', { poolWaitMs: 200 }, 6000, 44_000]
]) {
  t.test(`${name} fires once and resolves once, unless it is turned off`, async (t) => {
    const { detector, tick, getTransitions } = createDetector()
    tick(30, overload)
    t.has(detector.listFiring(), [{ name, state: 'firing', since: firingTime }])
    tick(30)
    t.strictSame(getTransitions(), [
      [name, 'firing', firingTime],
      [name, 'resolved', resolvedTime]
    ])
    t.strictSame(detector.listFiring(), [])

    for (const options of [false, { [option]: false }]) {
      const disabled = createDetector(options)
      disabled.tick(30, overload)
      t.strictSame([disabled.emitted, disabled.detector.listFiring()], [[], []])
    }
  })
}

t.test('one block of three seconds fires nothing, and one of most of the window fires', async (t) => {
  const { emitted, tick } = createDetector()
  tick(5)
  tick(1, createStall(3000))
  tick(15)
  t.strictSame(emitted, [])
  tick(1, createStall(6000))
  t.has(
    emitted,
    ['lag', 'blocked'].map((name) => ({ name, culprits: [{ route: '/report', origin: ORIGIN }] }))
  )
})

t.test('the time in which the process was stopped is not lag or a wait', async (t) => {
  const { emitted, tick } = createDetector()
  tick(20, { stoppedMs: 5000, lagMs: 5050, threadPoolWaitMs: 5050, poolWaitMs: 5050 })
  t.strictSame(emitted, [])
})

t.test('alerts that are turned on again ignore the earlier intervals', async (t) => {
  const { state, tick, getTransitions } = createDetector()
  tick(10, { lagMs: 200 })
  state.options = false
  tick(10, { lagMs: 200 })
  state.options = {}
  tick(10, { lagMs: 200 })
  t.strictSame(getTransitions(), [
    ['lag', 'firing', 6000],
    ['lag', 'resolved', 11_000],
    ['lag', 'firing', 26_000]
  ])
})

t.test("a utilization alert has the hottest function or library of the culprit's route, and advice", async (t) => {
  for (const { code, name } of [
    { code: { origin: ORIGIN }, name: /in render/ },
    { code: { library: { package: 'marked', function: 'parse' } }, name: /marked/ }
  ]) {
    const { emitted, tick } = createDetector()
    const minorHotspot = { ms: 100, origin: { ...ORIGIN, function: 'validate', line: 20 } }
    tick(10, { busyMs: 1000, hotspots: [{ ms: 500 }, minorHotspot, { ms: 400, ...code }] })
    const [{ culprits, message, gc }] = emitted
    t.has(culprits, [{ ...ROUTE.name, ...code, totalMs: 10_000 }])
    t.match(culprits[0].advice, /\w/)
    t.match(message, name)
    t.ok(message.endsWith(culprits[0].advice))
    t.equal(gc, undefined)
  }
})

t.test('an alert names garbage collection only when many collections take a large share', async (t) => {
  const getAlert = (gc) => {
    const { emitted, tick } = createDetector()
    tick(10, { busyMs: 1000, gc })
    return emitted[0]
  }
  const { gc, message } = getAlert({ count: 50, totalMs: 400 })
  t.has(gc, { count: 500, totalMs: 4000, share: 0.4 })
  t.match(message, /GET \/report.* 40% was garbage collection, in 500 short pauses\. Allocate fewer.*semi-space/)
  t.notMatch(getAlert({ count: 50, totalMs: 100 }).message, 'garbage')
})
