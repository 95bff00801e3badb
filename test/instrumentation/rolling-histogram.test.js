const t = require('tap')
const { waitUntil } = require('../support/app')
const { requireInternal } = require('../support/package')
const { assertProperty, fc } = require('../support/property')
const { RollingHistogram } = requireInternal('instrumentation/rolling-histogram')

const EMPTY = { p50Ms: 0, p99Ms: 0, maxMs: 0 }
const durations = fc.array(fc.integer({ min: 1, max: 100_000 }), { minLength: 1, maxLength: 41 })

assertProperty(t, 'the maximum is exact, and the median is within 1%', durations, (values) => {
  const histogram = new RollingHistogram()
  for (const value of values) histogram.record(value)
  const median = values.toSorted((a, b) => a - b)[Math.ceil(values.length / 2) - 1]
  return [histogram.tick(), histogram.read()].every(
    ({ p50Ms, maxMs }) => maxMs === Math.max(...values) && Math.abs(p50Ms - median) <= median / 100
  )
})

t.test('a tick resets the interval and keeps the window', async (t) => {
  const histogram = new RollingHistogram()
  histogram.record(500)
  histogram.tick()
  t.same(histogram.tick(), EMPTY)
  histogram.record(3)
  t.same([histogram.tick().maxMs, histogram.read().maxMs], [3, 500])
})

t.test('a value leaves the window, and not before windowMs', async (t) => {
  const histogram = new RollingHistogram({ windowMs: 120 })
  const start = performance.now()
  histogram.record(500)
  await waitUntil(() => histogram.read().maxMs === 0)
  t.ok(performance.now() - start >= 120)
})
