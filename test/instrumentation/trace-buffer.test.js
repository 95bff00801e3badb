// Drives the trace buffer on a simulated clock.

const t = require('tap')
const { requireInternal } = require('../support/package')
const { assertProperty, fc } = require('../support/property')

const { BACKGROUND, Owner, Route } = requireInternal('instrumentation/context/owner')
const { MAX_SEGMENTS } = requireInternal('instrumentation/loop/segments')
const { CAPACITY, TraceBuffer } = requireInternal('instrumentation/loop/trace-buffer')
const { sumBy, sumMs } = requireInternal('model/math')
const { Source } = requireInternal('model/stall-trace')

const ROUTES = ['/a', '/b', '/c'].map((route) => new Route({ name: { method: 'GET', route } }, 1))

function createLoop() {
  const state = { time: 0, idleMs: 0, loopCount: 0 }
  const buffer = new TraceBuffer({
    getIdleMs: () => state.idleMs,
    getLoopCount: () => state.loopCount,
    readThreadTime: () => ({ cpuMs: state.time - state.idleMs, runQueueMs: 0, slices: 0, otherThreadsMs: 0 })
  })
  buffer.onTimeMs = 12
  buffer.start(0)
  return {
    buffer,
    state,
    wait(idleMs) {
      Object.assign(state, { time: state.time + idleMs, idleMs: state.idleMs + idleMs, loopCount: state.loopCount + 1 })
    },
    run(owner, source, busyMs = 0) {
      buffer.append(state.time, owner, source, 0)
      state.time += busyMs
    }
  }
}

const durationMs = fc.oneof(...[0.001, 0.01, 1].map((unitMs) => fc.nat(60).map((count) => count * unitMs)))
const callbacks = fc.array(
  fc.record({
    ownerIndex: fc.nat(3),
    idleMs: durationMs,
    busyMs: durationMs,
    isAnnounced: fc.boolean(),
    endsBeat: fc.boolean()
  }),
  { maxLength: 200, size: 'max' }
)

/** A callback that is not announced, as from a V8 task, follows idle time that the buffer has no reason to read. */
function play(steps) {
  const loop = createLoop()
  const owners = [BACKGROUND, ...ROUTES.map((route) => new Owner(route))]
  const routeTimes = []
  const endBeat = () => {
    loop.run(BACKGROUND, Source.Timer)
    routeTimes.push(...loop.buffer.reset())
  }
  for (const { ownerIndex, idleMs, busyMs, isAnnounced, endsBeat } of steps) {
    loop.wait(idleMs)
    loop.run(owners[ownerIndex], isAnnounced ? Source.Io : Source.Continuation, busyMs)
    if (endsBeat) endBeat()
  }
  // Long enough to absorb idle time that was read late.
  loop.run(BACKGROUND, Source.Io, 20)
  endBeat()
  return { routeTimes, owners, activeMs: loop.state.time - loop.state.idleMs }
}

assertProperty(t, "route times sum to the loop's active time", callbacks, (steps) => {
  const { routeTimes, activeMs } = play(steps)
  return Math.abs(sumMs(routeTimes) - activeMs) < 1e-6 && routeTimes.every(({ ms }) => ms >= 0)
})

assertProperty(t, 'no idle time, however brief, is charged to an owner or its route', callbacks, (steps) => {
  const { routeTimes, owners } = play(steps.map((step) => ({ ...step, isAnnounced: true })))
  return ROUTES.every((route, index) => {
    const expectedMs = sumBy(steps, ({ ownerIndex, busyMs }) => (ownerIndex === index + 1 ? busyMs : 0))
    const routeMs = sumMs(routeTimes.filter((time) => time.route === route))
    return Math.abs(routeMs - expectedMs) < 1e-6 && Math.abs(owners[index + 1].loopMs - expectedMs) < 1e-6
  })
})

assertProperty(
  t,
  'a stall is timed from the start of its iteration',
  fc.nat(9),
  fc.integer({ min: 1, max: 100 }),
  (earlierMs, count) => {
    const loop = createLoop()
    loop.run(BACKGROUND, Source.Io, earlierMs)
    loop.wait(0.1)
    for (let index = 0; index < count; index++) loop.run(new Owner(ROUTES[0]), Source.HttpParser, 1)
    loop.run(BACKGROUND, Source.Timer)
    return Math.abs(loop.buffer.turnMs - count) < 1e-6
  }
)

for (const [name, getOwner] of Object.entries({
  'two owners that take turns': (
    (owners) => (index) =>
      owners[index % 2]
  )(ROUTES.map((route) => new Owner(route))),
  'a new owner each time': (index) => new Owner(ROUTES[index % 2])
})) {
  t.test(`ten times the capacity, with ${name}`, async (t) => {
    const loop = createLoop()
    const long = new Owner(ROUTES[2])
    loop.run(long, Source.Io, 300)
    for (let index = 0; index < 10 * CAPACITY; index++) loop.run(getOwner(index), Source.Continuation, 0.01)
    loop.run(BACKGROUND, Source.Timer)
    const segments = loop.buffer.getTurnSegments()
    const getMs = (route) => Math.round(sumMs(segments.filter((segment) => segment.route === route)))
    t.ok(segments.length <= MAX_SEGMENTS, 'the list is bounded')
    t.same(ROUTES.map(getMs), [410, 410, 300], 'no time is lost')
    t.equal(Math.round(sumBy(segments, ({ threadTime }) => threadTime.cpuMs)), 1119, 'nor any thread time')
    t.match(
      segments.find(({ owner }) => owner === long),
      { source: Source.Io, start: 0, end: 300 },
      'a long segment stays'
    )
  })
}
