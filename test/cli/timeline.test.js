const t = require('tap')
const { START, createAlert, createFinding, createRepeats, createRequest } = require('../../fixtures/logs/records')
const { requireInternal } = require('../support/package')
const { aggregate } = require('./aggregate')
const { getReport } = require('./run')

const { createLanes } = requireInternal('cli/report/lanes')

const MINUTE = 60_000
const DAY = 86_400_000
const createAppLine = (offsetMs, fields) => ({ level: 30, time: START + offsetMs, ...fields })
const createStart = (offsetMs) => createAppLine(offsetMs, { loopwatchStarted: { version: 1, time: START + offsetMs } })
const createFiring = (offsetMs, fields) =>
  createAppLine(offsetMs, { ...createAlert({ time: START + offsetMs, since: START + offsetMs }), ...fields })
const getLabels = (entries) => createLanes(aggregate(entries)).map(({ marks }) => marks.map(({ label }) => label))

t.test("an unresolved alert ends at its process's last line, and later alerts have their own marks", async (t) => {
  const entries = [
    createFiring(0),
    createAppLine(5 * MINUTE),
    createFiring(DAY / 2, { pid: 8 }),
    createAppLine(DAY, { pid: 8 })
  ]
  t.same(
    (await getReport(entries)).alerts.map(({ lastSeenTime }) => lastSeenTime - START),
    [5 * MINUTE, DAY]
  )
  t.match(getLabels(entries), [
    [/^2027-01-14 09:00:00 to 09:05:00 UTC, unresolved/, /^2027-01-14 21:00:00 to 2027-01-15 09:00:00/]
  ])
  t.same(
    aggregate(entries, { since: START + 6 * MINUTE }).alerts.map(({ pid }) => pid),
    [8]
  )
})

t.test('a restarted container with the same host name and pid is another process', async (t) => {
  const getEnd = (...later) =>
    aggregate([createStart(-MINUTE), createFiring(0), createAppLine(MINUTE), ...later, createAppLine(2 * DAY)])
      .alerts[0].lastSeenTime - START
  t.equal(getEnd(), 2 * DAY)
  t.equal(getEnd(createStart(MINUTE + 3000)), MINUTE)
  t.equal(getEnd(createAppLine(DAY), createStart(DAY + 2000)), MINUTE, 'with its own lines before the start record')
  t.equal(getEnd(createFiring(DAY)), DAY, 'with no start record, until the alert fires again')
})

const createWait = (name, offsetMs, durationMs) =>
  createFinding({
    kind: 'pool-starvation',
    fingerprint: name,
    request: undefined,
    time: START + offsetMs,
    durationMs,
    pool: { name, limit: 1, used: 1, idle: 0, waiting: 1 }
  })

t.test('each pool has a lane, and its marks have the times of its waits', async (t) => {
  const waits = [
    createWait('db', 24.2 * MINUTE, 952),
    createWait('cache', 25 * MINUTE, 3000),
    createWait('db', DAY, 200)
  ]
  t.same(getLabels(waits), [
    ['2027-01-14 09:25:00 to 09:25:03 UTC: Pool cache, 3 s'],
    ['2027-01-14 09:24:12 UTC: Pool db, 952 ms', '2027-01-15 09:00:00 UTC: Pool db, 200 ms']
  ])
  t.same(
    getLabels([...waits, createWait('db', 26 * MINUTE, 5000)])[0][0],
    '2027-01-14 09:24:12 to 09:26:05 UTC: Pool db, 6 s in total'
  )
})

t.test('past the limit on lanes, the remaining problems share one', async (t) => {
  const lanes = createLanes(aggregate(Array.from({ length: 7 }, (_, index) => createWait(`p${index}`, 0, 900 - index))))
  t.match(lanes.at(-1), { subject: '3 other problems', marks: [{ label: /3 periods$/ }] })
  t.equal(lanes.length, 5)
})

t.test("a leak lasts until its release, or else until its process's last line", async (t) => {
  const LEAK = { kind: 'pool-leak', fingerprint: 'leak' }
  const RELEASE = { ...LEAK, fingerprint: 'release', returned: true }
  const createCheckout = (fields, id, durationMs) =>
    createFinding({ ...fields, request: createRequest('/export', { id }), durationMs })
  const leaks = [createCheckout(LEAK, 'a', 30_000), createCheckout(LEAK, 'b', 30_000)]
  const entries = [
    ...leaks,
    createCheckout(RELEASE, 'b', 45_000),
    createAppLine(10 * MINUTE),
    createAppLine(DAY, { pid: 8 })
  ]
  const expected = {
    count: 2,
    totalMs: 645_000,
    worstMs: 600_000,
    lastTime: START + 600_000,
    examples: [{ requestId: 'a' }]
  }
  t.has((await getReport(entries)).problems, [expected])
  t.has(aggregate(entries.toReversed()).problems, [expected])

  const repeats = createRepeats({ ...LEAK, count: 3, totalMs: 90_000, maxMs: 30_000, lastTime: START + 4000 })
  const releases = createRepeats({ ...RELEASE, count: 2, totalMs: 100_000, maxMs: 60_000, lastTime: START + 2000 })
  t.has(aggregate([repeats, releases, createAppLine(102_000)]).problems, [
    { count: 3, totalMs: 200_000, estimated: true }
  ])
})
