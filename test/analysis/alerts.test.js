const t = require('tap')
const { requireInternal } = require('../support/package')
const { getCharges, rankCulprits } = requireInternal('analysis/alert-culprits')
const { RECOVERY_SHARE, getNextState, QUIET, getSustainedLevel, getSustainedShare } =
  requireInternal('analysis/alert-state')
const { ALERT_DEFAULTS } = requireInternal('model/alert-options')
const { fc, assertProperty } = require('../support/property')

const { windowMs: WINDOW_MS, lagMs, utilization, blockedShare } = ALERT_DEFAULTS

const between = (min, max) => fc.double({ min, max, noNaN: true })
const readings = (value, minLength = 0) =>
  fc.array(fc.record({ ms: fc.integer({ min: 1000, max: 1100 }), value }), { minLength, maxLength: 80, size: 'max' })
const repeatReading = (value, seconds) => Array.from({ length: seconds }, () => ({ ms: 1000, value }))

/** When an alert fired and resolved, in ms from the first reading. */
function getTransitionTimes(all, aggregate, threshold) {
  let [state, at] = [QUIET, 0]
  return all.flatMap(({ ms }, index) => {
    const wasFiring = state.isFiring
    at += ms
    state = getNextState(state, { ms, value: aggregate(all.slice(0, index + 1), WINDOW_MS) }, threshold, WINDOW_MS)
    return state.isFiring === wasFiring ? [] : [at]
  })
}

const aggregates = fc.constantFrom(getSustainedLevel, getSustainedShare)

t.test('a constant overload fires and resolves when the manual says', async (t) => {
  const createEpisode = (value) => [...repeatReading(value, 30), ...repeatReading(0, 30)]
  t.same(getTransitionTimes(createEpisode(200), getSustainedLevel, lagMs), [6000, 44_000])
  t.same(getTransitionTimes(createEpisode(1), getSustainedShare, utilization), [10_000, 42_000])
  t.same(getTransitionTimes(createEpisode(0.5), getSustainedShare, blockedShare), [3000, 48_000])
  t.equal(getSustainedShare(repeatReading(0.25, 20), WINDOW_MS), 0.25)
})

assertProperty(
  t,
  'an aggregate never exceeds the worst reading',
  readings(between(0, 1)),
  aggregates,
  (all, aggregate) => {
    const value = aggregate(all, WINDOW_MS)
    return value >= 0 && value <= Math.max(0, ...all.map((reading) => reading.value)) + 1e-9
  }
)

assertProperty(
  t,
  'what is older than the window does not count',
  readings(between(0, 1)),
  readings(between(0, 1), 10),
  aggregates,
  (old, recent, aggregate) => aggregate([...old, ...recent], WINDOW_MS) === aggregate(recent, WINDOW_MS)
)

assertProperty(
  t,
  'one block of up to three seconds at half capacity fires nothing, even if it is classified a second late',
  fc.integer({ min: 50, max: 3000 }),
  fc.nat(15),
  fc.boolean(),
  (blockMs, secondsBefore, isLate) => {
    const ms = 1000 + blockMs
    const surroundWith = (healthy, ...stall) => [
      ...repeatReading(healthy, secondsBefore),
      ...stall,
      ...repeatReading(healthy, 15)
    ]
    const blocked = isLate ? [{ ms, value: 0 }, ...repeatReading(blockMs / 1000, 1)] : [{ ms, value: blockMs / ms }]
    const fired = [
      getTransitionTimes(surroundWith(5, { ms, value: blockMs }), getSustainedLevel, lagMs),
      getTransitionTimes(surroundWith(0.5, { ms, value: 1 }), getSustainedShare, utilization),
      getTransitionTimes(surroundWith(0, ...blocked), getSustainedShare, blockedShare)
    ]
    return fired.flat().length === 0
  }
)

assertProperty(
  t,
  'a value that hovers surroundWith its threshold fires once, and resolves once it has gone',
  readings(between(0.5 * RECOVERY_SHARE + 0.01, 0.6)),
  aggregates,
  (hovering, aggregate) =>
    getTransitionTimes([...repeatReading(0.9, 10), ...hovering, ...repeatReading(0, 20)], aggregate, 0.5).length === 2
)

assertProperty(t, 'an alert lasts at least a window', readings(between(0, 1)), aggregates, (all, aggregate) =>
  getTransitionTimes(all, aggregate, 0.55).every(
    (at, index, times) => index % 2 === 0 || at - times[index - 1] >= WINDOW_MS
  )
)

const createRouteName = (route) => ({ method: 'GET', route })
const createBlock = (route, durationMs) => ({
  kind: 'block',
  cause: 'cpu',
  request: createRouteName(route),
  fingerprint: route,
  durationMs
})
const createPause = (cause, durationMs) => ({ kind: 'pause', cause, fingerprint: cause, durationMs })
const createEvidence = (findings, loopMs = {}) => ({
  charges: findings.flatMap(getCharges),
  routes: Object.entries(loopMs).map(([route, ms]) => ({
    ...createRouteName(route),
    count: 1,
    loopMs: ms,
    hotspots: []
  })),
  busyMs: 1000,
  lagMs: 300,
  gc: { count: 0, totalMs: 0 }
})
const getCulpritTimes = (name, evidence) =>
  rankCulprits(name, evidence).culprits.map(({ route, cause, totalMs }) => [route ?? cause, totalMs])

t.test('culprits', async (t) => {
  const blocked = createEvidence([createBlock('/a', 300)], { '/busy': 600, '/a': 320, '/rare': 10 })
  t.same(getCulpritTimes('lag', blocked), [['/a', 300]], 'a busy route that never blocks is no cause of lag')
  t.same(
    getCulpritTimes('utilization', blocked),
    [
      ['/busy', 600],
      ['/a', 300]
    ],
    'but it is of utilization, where a block is not counted twice'
  )
  t.same(
    getCulpritTimes('lag', createEvidence([], { '/busy': 900 })),
    [['/busy', 900]],
    'with no finding, loop time is all there is'
  )
  for (const [name, incidental] of [
    ['lag', createBlock('/a', 51)],
    ['utilization', createPause('cpu-starved', 51)]
  ])
    t.same(
      getCulpritTimes(name, createEvidence([incidental], { '/busy': 900 }))[0],
      ['/busy', 900],
      'an incidental finding does not hide it'
    )
  t.same(getCulpritTimes('blocked', createEvidence([createPause('cpu-starved', 500)], { '/busy': 900 })), [])
  t.same(getCulpritTimes('lag', createEvidence([createPause('suspended', 5000), createBlock('/a', 200)])), [
    ['/a', 200]
  ])
  for (const name of ['lag', 'utilization'])
    t.same(
      getCulpritTimes(name, createEvidence([createPause('cpu-starved', 500)], { '/busy': 900 })),
      [['cpu-starved', 500]],
      name
    )

  const routes = [
    { ...createRouteName('/holder'), share: 0.98 },
    { ...createRouteName('/waiter'), share: 0.02 }
  ]
  const starved = createEvidence([
    { kind: 'pool-starvation', routes, fingerprint: 'db', durationMs: 500 },
    createBlock('/a', 900)
  ])
  t.same(getCulpritTimes('pool', starved), [['/holder', 490]])
  t.same(getCulpritTimes('threadpool', starved), [])
})

assertProperty(
  t,
  'the culprits of blocked time are the few largest blockers, with no more time than they took',
  fc.array(fc.array(fc.tuple(fc.constantFrom('/a', '/b', '/c', '/d', '/e'), fc.integer({ min: 50, max: 900 })))),
  (seconds) => {
    const evidence = createEvidence(
      seconds.flat().map(([route, ms]) => createBlock(route, ms)),
      { '/busy': 900 }
    )
    const totals = {}
    for (const [route, ms] of seconds.flat()) totals[route] = (totals[route] ?? 0) + ms
    const largest = Object.values(totals).sort((a, b) => b - a)
    const culprits = getCulpritTimes('blocked', evidence)
    return (
      culprits.length <= 3 &&
      culprits.length > 0 === largest.length > 0 &&
      culprits.every(([route, ms], index) => ms === totals[route] && ms === largest[index])
    )
  }
)
