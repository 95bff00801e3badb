const assert = require('node:assert/strict')
const fc = require('fast-check')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { FlameGraphBuilder } = requireInternal('cli/report/flame')
const { LineScanner } = requireInternal('cli/report/input/line-scanner')
const { LogParser } = requireInternal('cli/report/input/log-parser')
const { renderReport } = requireInternal('cli/report/text/report')
const { createBuckets, Timeline } = requireInternal('cli/report/timeline')
const { escapeUnprintable } = requireInternal('model/printable')
const { formatDuration } = requireInternal('cli/format')
const EXPORTS = require('../../fixtures/logs/exports')
const {
  START,
  createRequest,
  createFinding,
  createFrame,
  formatLine,
  createRepeats
} = require('../../fixtures/logs/records')
const { aggregate } = require('./aggregate')

const testProperty = (name, ...property) =>
  t.test(name, async (t) => t.doesNotThrow(() => fc.assert(fc.property(...property), { seed: 1, numRuns: 200 })))

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)
const assertNear = (actual, expected, margin) =>
  assert.ok(Math.abs(actual - expected) <= margin, `${actual} is not near ${expected}`)

testProperty(
  'the scanner finds the same lines at any chunk size',
  fc.array(fc.constantFrom('\n', 'mark', 'ma', 'rk', 'é', '日', ' '), { maxLength: 60, size: 'max' }),
  fc.integer({ min: 1, max: 40 }),
  (pieces, chunkBytes) => {
    const bytes = Buffer.from(pieces.join(''))
    const found = []
    const scanner = new LineScanner({ markers: ['mark', 'é日'], onLine: (text, number) => found.push([text, number]) })
    for (let at = 0; at < bytes.length; at += chunkBytes) scanner.push(bytes.subarray(at, at + chunkBytes))
    scanner.end()
    const lines = pieces.join('').split('\n')
    assert.deepEqual(
      found,
      lines.map((text, index) => [text, index + 1]).filter(([text]) => /mark|é日/.test(text))
    )
  }
)

testProperty(
  'a timeline keeps every millisecond in the right bucket, over any period',
  fc.array(fc.record({ from: fc.nat(), lengthMs: fc.nat(1e7), ms: fc.nat(1e5) }), { minLength: 1 }),
  (spans) => {
    const timeline = new Timeline()
    for (const { from, lengthMs, ms } of spans) timeline.add({ from, to: from + lengthMs }, ms)
    const buckets = createBuckets(timeline.period)
    const getMsBefore = (time) =>
      sum(spans.map(({ from, lengthMs, ms }) => (from < time ? ms * Math.min(1, (time - from) / lengthMs) : 0)))
    const values = timeline.toArray(buckets)
    assert.ok(values.length <= 200)
    values.forEach((ms, index) => {
      const start = buckets.start + index * buckets.bucketMs
      assertNear(ms, getMsBefore(start + buckets.bucketMs) - getMsBefore(start), 0.01)
    })
  }
)

testProperty(
  'a flame graph stays bounded, keeps all the time, and no function is narrower than its callees',
  fc.array(
    fc.tuple(fc.array(fc.nat(5), { minLength: 1, maxLength: 30, size: 'max' }), fc.integer({ min: 1, max: 99 })),
    {
      minLength: 1,
      maxLength: 100,
      size: 'max'
    }
  ),
  (samples) => {
    const flame = new FlameGraphBuilder()
    for (const [names, ms] of samples) {
      flame.add(
        {
          stack: names.map((name) => createFrame(`f${name}`)),
          ms,
          appIndex: 0,
          mayLackCallees: ms % 3 === 0,
          gapIndex: ms % 2 || undefined
        },
        40
      )
    }
    const nodes = [flame.toTree()]
    for (const node of nodes) nodes.push(...node.children)
    assert.equal(nodes[0].ms, sum(samples.map(([, ms]) => ms)))
    assert.ok(nodes.length <= 81)
    assert.ok(nodes.every(({ ms, children }) => ms >= sum(children.map((child) => child.ms))))
  }
)

const incident = fc.record({
  ending: fc.constantFrom('block', 'recovered', 'killed', 'held back'),
  fingerprint: fc.constantFrom('a', 'b', 'c'),
  pid: fc.nat(2),
  durationMs: fc.integer({ min: 2000, max: 9000 })
})

function formatIncident({ ending, fingerprint, pid, durationMs }, index) {
  const time = START + index * 20_000
  const hangs = [2000, durationMs].map((ms) =>
    createFinding({ kind: 'hang', fingerprint, time: time + 2, durationMs: ms })
  )
  const block = createFinding({ fingerprint, time, durationMs })
  const repeats = createRepeats({ fingerprint, time, lastTime: time, count: 1, totalMs: durationMs, maxMs: durationMs })
  const entries = { block: [block], recovered: [...hangs, block], killed: hangs, 'held back': [...hangs, repeats] }
  return entries[ending].map((entry) => formatLine({ ...entry, pid }))
}

testProperty(
  'each stall aggregator exactly once, in whatever order its lines come',
  fc.array(incident).chain((incidents) => {
    const lines = incidents.flatMap(formatIncident)
    return fc.tuple(fc.constant(incidents), fc.shuffledSubarray(lines, { minLength: lines.length }))
  }),
  ([incidents, shuffled]) => {
    const report = aggregate(shuffled)
    const getRows = ({ problems }) => problems.map((problem) => ({ ...problem, timeline: undefined }))
    assert.equal(report.findings, incidents.length)
    assert.equal(report.stalledMs, sum(incidents.map(({ durationMs }) => durationMs)))
    assertNear(sum(report.timeline.stalledMs), report.stalledMs, 2)
    assert.deepEqual(getRows(report), getRows(aggregate(incidents.flatMap(formatIncident))))
  }
)

testProperty(
  'no value in any field of a record breaks the report',
  fc.constantFrom(createFinding, createRepeats),
  fc.constantFrom('block', 'pool-starvation'),
  fc.constantFrom(
    ...Object.keys({ ...createFinding().loopwatch, ...createRepeats().loopwatchRepeats }),
    'hotspots',
    'routes',
    'pool',
    'operation',
    'library'
  ),
  fc.oneof(fc.jsonValue(), fc.double({ min: 0, max: 1e15, noNaN: true }), fc.constantFrom(0, 1e14)),
  (record, kind, field, value) => {
    const report = aggregate([formatLine(createFinding()), formatLine(record({ kind, [field]: value }))])
    assert.ok(report.findings >= 1)
    assert.ok(report.timeline.stalledMs.every(Number.isFinite))
    assert.doesNotMatch(renderReport(report).join(), /NaN|undefined|Infinity/)
  }
)

testProperty(
  'any text survives any export, at any chunk size',
  fc.constantFrom(...Object.keys(EXPORTS)),
  fc.array(fc.string({ unit: fc.constantFrom(...'"\\{}[],;:\n\t é'.split(''), '😀', 'loopwatch') }), { minLength: 1 }),
  fc.integer({ min: 1, max: 900 }),
  (name, routes, chunkBytes) => {
    const bytes = Buffer.from(
      EXPORTS[name](routes.map((route) => formatLine(createFinding({ request: createRequest(route) }))))
    )
    const found = []
    const parser = new LogParser({
      onItem: (item) => item.type === 'time' || found.push(item.finding?.request.route ?? item),
      needsLineTimes: () => chunkBytes % 2 === 0
    })
    for (let at = 0; at < bytes.length; at += chunkBytes) parser.push(bytes.subarray(at, at + chunkBytes))
    parser.end()
    assert.deepEqual(found, routes)
  }
)

testProperty(
  'what is before a time and what is since add up to the whole',
  fc.integer({ min: 2, max: 500 }),
  fc.nat(10_000),
  fc.integer({ min: -10, max: 10_010 }),
  (count, spanMs, cutMs) => {
    const lines = [formatLine(createRepeats({ count, totalMs: count * 70, lastTime: START + spanMs }))]
    const sides = [{ until: START + cutMs }, { since: START + cutMs }].map((filter) => aggregate(lines, filter))
    assert.equal(sum(sides.map(({ findings }) => findings)), count)
    assertNear(sum(sides.map(({ stalledMs }) => stalledMs)), count * 70, 0.02)
  }
)

testProperty('escaped JSON has no control character, and means the same', fc.string({ unit: 'binary' }), (text) => {
  const json = escapeUnprintable(JSON.stringify(text))
  assert.doesNotMatch(json, /\p{Cc}/u)
  assert.equal(JSON.parse(json), text)
})

testProperty('a duration reads back to within 5%', fc.double({ min: 1, max: 1e9, noNaN: true }), (ms) => {
  const unitMs = { ms: 1, s: 1000, min: 60_000, h: 3_600_000 }
  const parts = [...formatDuration(ms).matchAll(/([\d.]+) (\w+)/g)]
  assertNear(sum(parts.map(([, amount, unit]) => amount * unitMs[unit])), ms, ms * 0.05)
})
