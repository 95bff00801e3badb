const t = require('tap')
const { requireInternal } = require('../support/package')
const { PoolSizing, SIZING_WINDOW_MS } = requireInternal('pools/sizing')
const { getOccupancy } = requireInternal('pools/holders')
const { CheckoutTable, MAX_ENTRIES, isInPartitionOf } = requireInternal('pools/checkout-table')
const { fc, assertProperty } = require('../support/property')

const ROUTES = ['/a', '/b', '/c'].map((route) => ({ name: { method: 'GET', route } }))
const BACKGROUND = { name: {} }
const createEntry = (route, partition) => ({ route, partition, state: 'ended' })

t.test('the checkout table', async (t) => {
  const step = fc.oneof(
    fc.record({ route: fc.constantFrom(...ROUTES) }),
    fc.record({ release: fc.nat(9) }),
    fc.record({ cancel: fc.nat(9) })
  )
  assertProperty(
    t,
    'it follows a pool, and its shares are those of a count by the millisecond',
    fc.integer({ min: 1, max: 4 }),
    fc.array(step, { maxLength: 80, size: 'max' }),
    (limit, steps) => {
      const table = new CheckoutTable()
      const poolQueue = { limit }
      const [held, queue, history] = [[], [], []]
      const remove = (list, index, at) => list.length > 0 && table.end(list.splice(index % list.length, 1)[0], at)
      for (const [at, { route, release, cancel }] of steps.entries()) {
        if (route) {
          table.add(queue[queue.push(createEntry(route)) - 1], at)
          if (table.openCount > limit) table.enqueue(queue.at(-1), poolQueue)
        } else remove(...(release === undefined ? [queue, cancel] : [held, release]), at)
        while (held.length < limit && queue.length > 0) table.acquire(held[held.push(queue.shift()) - 1], at)
        if (table.held.size !== held.length || table.waiting.size !== queue.length) return false
        if (table.oldestQueued !== queue[0]) return false
        history.push(held.map(({ route }) => route.name.route))
        table.discardHoldsBefore(queue[0]?.requestTime ?? Infinity)
      }
      if (queue.length === 0) return true
      const { holds, range } = table.getHolds(poolQueue, { start: queue[0].requestTime, end: steps.length })
      const seen = history.slice(queue[0].requestTime).flat()
      const shares = getOccupancy(holds, range, limit, 1).routes
      if (getOccupancy(holds, range, undefined, 1).limit !== limit) return false
      const isExpectedShare = ({ route, share }) =>
        Math.abs(share - seen.filter((each) => each === route).length / seen.length) < 0.001
      return shares.length === new Set(seen).size && shares.every(isExpectedShare)
    }
  )

  const table = new CheckoutTable()
  const entries = Array.from({ length: MAX_ENTRIES + 10 }, (_, index) => createEntry(ROUTES[0], `origin-${index % 3}`))
  for (const entry of entries) {
    table.add(entry, 0)
    if (table.countInPartition(entry, entry.partition) > 1) table.enqueue(entry, { partition: entry.partition })
  }
  t.equal(table.waiting.size, MAX_ENTRIES, 'it is bounded')
  const [last, ...others] = entries.filter(({ state }) => state === 'waiting').reverse()
  for (const [at, entry] of others.entries()) {
    table.acquire(entry, at)
    table.end(entry, at + 1)
  }
  const ahead = table.getHolds(last.queue, { start: 0, end: others.length })
  t.ok(ahead.holds.length <= 10_000 && ahead.holds.every(({ partition }) => partition === last.partition))
  t.ok(ahead.range.start >= others.length - 10_000, 'the range excludes discarded holds')
  table.end(last, others.length)
  t.equal(table.partitionCount, 0)
})

t.test('holders', async (t) => {
  const wait = { start: 0, end: 200 }
  const both = [
    { route: ROUTES[0], start: -50, end: 200 },
    { route: BACKGROUND, start: 0, end: 200 }
  ]
  t.same(
    getOccupancy(both, wait, 2, 100).routes,
    [{ method: 'GET', route: '/a', share: 0.5 }],
    'background work is left over'
  )
  t.same(getOccupancy(both, wait, 1, 100), { limit: 1 }, 'holds beyond the limit belong to another pool')
  t.equal(getOccupancy([{ route: ROUTES[0], start: 190, end: 200 }], wait, 2, 100), undefined)
})

t.test('a queue covers its partition and the children of that partition', async (t) => {
  const partitions = ['1', '1/a', '10', '10/a', undefined]
  const select = (queue) => partitions.filter((partition) => isInPartitionOf(queue, { partition }))
  t.same([select({ partition: '1' }), select({ partition: '1/a' }), select({})], [['1', '1/a'], ['1/a'], partitions])
})

t.test('the unblocked clock converts past times around a stall', async (t) => {
  const { UnblockedClock } = requireInternal('pools/unblocked-clock')
  const clock = new UnblockedClock({ now: () => 1000, toEpochTime: (time) => time, getBeatDueTime: () => Infinity })
  // The clock stops from 300 to 700.
  clock.beat({ end: 700, lateMs: 425 })
  t.same(
    [0, 200, 500, 800].map((elapsedMs) => clock.getTimeBefore(elapsedMs)),
    [600, 400, 300, 200]
  )
  t.same(
    [200, 300, 400].map((time) => clock.toEpochTime(time)),
    [200, 700, 800]
  )
})

t.test('sizing', async (t) => {
  const SIZING_SECONDS = SIZING_WINDOW_MS / 1000
  const sizing = new PoolSizing(0)
  let at = 0
  const advanceTime = (seconds, used) => {
    for (let second = 0; second < seconds; second++) {
      sizing.recordUsage(used, 0)
      sizing.tick((at += 1000))
    }
  }
  advanceTime(SIZING_SECONDS - 1, 3)
  t.equal(sizing.getAdvice(50), undefined, 'too early to tell')
  advanceTime(1, 3)
  t.match(sizing.getAdvice(50), /oversized: at most 3 of 50 .* A limit of 6/)
  t.same([sizing.getAdvice(10), sizing.getAdvice(Infinity)], [undefined, undefined])
  sizing.recordUsage(50, 30)
  t.equal(sizing.getAdvice(50), undefined, 'a brief queue is no shortage')
  sizing.recordStarvation()
  advanceTime(SIZING_SECONDS, 3)
  t.match([sizing.peakUsed, sizing.getAdvice(50)], [50, /too small: peak demand was 80/])
  advanceTime(1, 3)
  t.equal(sizing.peakUsed, 3, 'a peak counts for ten minutes')
  advanceTime(SIZING_SECONDS + 1, 0)
  t.equal(sizing.getAdvice(50), undefined, 'an unused pool shows nothing')
})
