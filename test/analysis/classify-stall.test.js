// Properties of the classifier, on generated traces.

const t = require('tap')
const { requireInternal } = require('../support/package')
const { assertProperty, fc, ms } = require('../support/property')

const { classifyStall } = requireInternal('analysis/classify-stall')
const { BurstSeries } = requireInternal('analysis/saturation')
const { sumBy, sumMs } = requireInternal('model/math')
const { Source } = requireInternal('model/stall-trace')

const LIMITS = { thresholdMs: 50, hangMs: 2000 }
const ROUTES = [{}, ...['/a', '/b', '/c'].map((route) => ({ method: 'GET', route }))].map((name) => ({
  name,
  ...LIMITS
}))

/** Each batch is `count` requests of one route that take `eachMs` each, on an idle machine. */
function createTrace(batches, overrides, getThreadTime = (cpuMs) => ({ cpuMs, runQueueMs: 0, otherThreadsMs: 0 })) {
  const [owners, segments] = [[{ kind: 'background', id: 0, routeIndex: 0 }], []]
  let end = 0
  for (const { routeIndex, count, eachMs } of batches) {
    for (let index = 0; index < count; index++) {
      const id = owners.length
      owners.push({ kind: 'request', id, routeIndex, request: { id: `req-${id}` }, hasOthers: true })
      const threadTime = { slices: 1, ...getThreadTime(eachMs) }
      segments.push({
        start: end,
        end: (end += eachMs),
        ms: eachMs,
        ownerIndex: id,
        source: Source.HttpParser,
        stage: 1,
        step: id,
        threadTime
      })
    }
  }
  const none = { samples: [], calls: [], freezes: [], collections: [], markings: [], forkTimes: [] }
  const counts = { id: 1, start: 0, epochOffsetMs: 0, oversleptMs: 0, delayedCount: 0, answeredCount: 0 }
  const environment = { hasSchedulerStats: true, hasTimekeeper: true, isDebuggerAttached: false }
  return { ...counts, ...none, ...environment, end, limits: LIMITS, routes: ROUTES, owners, segments, ...overrides }
}

const getFindings = (trace) => classifyStall(trace).parts.flatMap(({ block, pause }) => [block, pause].filter(Boolean))

const createBatch = (maxCount, eachMs) =>
  fc.record({ routeIndex: fc.integer({ min: 1, max: 3 }), count: fc.integer({ min: 1, max: maxCount }), eachMs })
const traces = fc
  .array(fc.oneof(createBatch(300, ms(2)), createBatch(60, ms(50)), createBatch(2, ms(3000, 51))), { maxLength: 4 })
  .map((batches) => createTrace(batches))
const getLongSegments = ({ segments }) => segments.filter((segment) => segment.ms > LIMITS.thresholdMs)

assertProperty(t, 'all of a stall is in one finding, except a rest below the threshold', traces, (trace) => {
  const longMs = sumMs(getLongSegments(trace))
  const restMs = sumMs(trace.segments.filter((segment) => segment.ms <= LIMITS.thresholdMs))
  const reportedMs = sumBy(getFindings(trace), ({ durationMs }) => durationMs)
  return Math.abs(reportedMs - longMs - (restMs > LIMITS.thresholdMs ? restMs : 0)) < 1e-6
})

assertProperty(
  t,
  'each long segment is a certain block of its request, and nothing else names one',
  traces,
  (trace) => {
    const named = getFindings(trace).flatMap(({ request }) => (request ? `${request.id} ${request.uncertain}` : []))
    return (
      named.join() ===
      getLongSegments(trace)
        .map(({ ownerIndex }) => `req-${ownerIndex} undefined`)
        .join()
    )
  }
)

assertProperty(t, "a burst's shares sum to 1", traces, (trace) =>
  getFindings(trace).every(({ request, routes }) => request || Math.abs(sumBy(routes, ({ share }) => share) - 1) < 0.01)
)

assertProperty(t, 'each route is charged exactly its own time', traces, (trace) => {
  const { charges } = classifyStall(trace)
  return ROUTES.every((_route, index) => {
    const own = trace.segments.filter(({ ownerIndex }) => trace.owners[ownerIndex].routeIndex === index)
    return Math.abs(sumMs(charges.filter(({ routeIndex }) => routeIndex === index)) - sumMs(own)) < 1e-6
  })
})

t.test("a suspension inside a request is neither its route's time nor a block", async (t) => {
  const freezes = [{ start: 0, end: 1000, ms: 1000, isCertain: true, isThrottled: false }]
  const batches = [{ routeIndex: 1, count: 1, eachMs: 1000 }]
  const { charges, stoppedMs, parts } = classifyStall(
    createTrace(batches, { freezes }, () => ({ cpuMs: 10, runQueueMs: 0, otherThreadsMs: 0 }))
  )
  t.match([charges, stoppedMs], [[{ routeIndex: 1, ms: 10 }], 990])
  t.match(parts, [{ block: undefined, pause: { cause: 'suspended', durationMs: 990 } }])
})

t.test('a stall during concurrent marking', async (t) => {
  const getCause = (markingMs, runQueueMs, usedBytes = 200e6) => {
    const overrides = { markings: [{ start: 0, end: markingMs }], heap: { usedBytes } }
    const getThreadTime = () => ({ cpuMs: 1 - runQueueMs / 100, runQueueMs: runQueueMs / 100, otherThreadsMs: 1.2 })
    return getFindings(createTrace([{ routeIndex: 1, count: 100, eachMs: 1 }], overrides, getThreadTime))[0].cause
  }
  t.equal(getCause(100, 40), 'gc', 'is the collection if marking slowed all of it')
  t.equal(getCause(30, 40), 'burst', 'is not if it only overlaps the marking')
  t.equal(getCause(100, 5), 'burst', 'nor if it only postpones the end of the marking')
  t.equal(getCause(100, 80), 'gc', "a wait behind the threads that mark a large heap is the collection's")
  t.equal(getCause(100, 80, 12e6), 'cpu-starved', 'a small heap cannot have kept them busy')
})

t.test('a series of bursts', async (t) => {
  const getKinds = (gapMs, ...durationsMs) => {
    const [series, kinds] = [new BurstSeries(), []]
    const take = (time) => {
      const { isSaturation, bursts = [] } = series.take(time) ?? {}
      kinds.push(...(isSaturation ? ['saturation'] : bursts.map(() => 'burst')))
    }
    let end = 0
    for (const durationMs of durationsMs) {
      series.add({ start: end, end: (end += durationMs) }, { durationMs }, {})
      take((end += gapMs))
    }
    take(Infinity)
    return kinds
  }
  t.same(getKinds(0, 700, 60), ['burst', 'burst'], 'a long one and its tail are no saturation')
  t.same(getKinds(0, ...Array(10).fill(100)), ['saturation'], 'consecutive ones are reported once')
  t.same(getKinds(150, ...Array(10).fill(56)), Array(10).fill('burst'), 'spaced ones are each reported')
})
