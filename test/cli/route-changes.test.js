const t = require('tap')
const { createFrame, createRouteRow, createSummary, formatLog } = require('../../fixtures/logs/records')
const { requireInternal } = require('../support/package')
const { fc, assertProperty } = require('../support/property')
const { aggregate } = require('./aggregate')
const { runCli } = require('./run')

const { compareRoutes } = requireInternal('cli/report/compare/route-changes')

/** Each sample is `[count, msPerRequest]`, and becomes one summary. */
const createEntries = (...samples) =>
  samples.map((sample, minute) => createSummary([createRouteRow('/a', ...sample)], { minute }))
const getStatus = (before, after) =>
  compareRoutes(...[before, after].map((samples) => aggregate(createEntries(...samples)).loop))[0].status
const createRange = (min, max) => fc.double({ min, max, noNaN: true })

t.test('--fail-on worse fails on a rise from 2 ms to 3 ms per request, with no finding', async (t) => {
  const steady = createRouteRow('/steady', 500, 1)
  const cwd = t.testdir({
    'before.log': formatLog([createSummary([createRouteRow('/a', 300, 2), steady])]),
    'old.log': formatLog([{}])
  })
  const slower = createRouteRow('/a', 200, 3, { hotspots: [{ ms: 500, origin: createFrame('render') }] })
  const input = formatLog([createSummary([slower, steady, createRouteRow('/added', 9, 40)])])
  const runComparison = (path, ...args) => runCli(['report', '--against', path, ...args], { cwd, input })

  const { code, stdout, stderr } = await runComparison('before.log', '--fail-on', 'worse')
  t.same([code, stderr], [1, 'fastify-loopwatch: --fail-on worse: found 1 slower route.\n'])
  t.match(stdout, /^Loop time per request rose\./)
  t.match(stdout, 'Loop time per request: 1 worse, 0 better, 1 about the same, 1 unmatched.')
  t.match(stdout, /worse +GET \/a +2 ms \(300 requests\) +→ +3 ms \(200 requests\) +\+50% +render \(src/)

  const json = await runComparison('before.log', '--fail-on', 'new', '--json')
  t.equal(json.code, 0)
  t.has(JSON.parse(json.stdout).comparison.routes[0], {
    status: 'worse',
    route: '/a',
    before: { count: 300, loopMs: 600, msPerRequest: 2 },
    after: { count: 200, loopMs: 600, msPerRequest: 3 }
  })
  t.match(await runComparison('old.log', '--fail-on', 'worse'), {
    code: 0,
    stderr: /not compared: the earlier log has no summary/
  })
})

t.test('verdicts', async (t) => {
  const count = fc.integer({ min: 200, max: 15_000 })
  assertProperty(
    t,
    '2 ms to 3 ms is worse at any traffic, also with a fixed overhead',
    count,
    count,
    createRange(0, 0.3),
    (beforeCount, afterCount, overheadMs) => {
      const [before, after] = [[[beforeCount, 2 + overheadMs]], [[afterCount, 3 + overheadMs]]]
      return getStatus(before, after) === 'worse' && getStatus(after, before) === 'better'
    }
  )

  // The cost of one build: up to 25% of run-to-run noise, and a warm-up.
  const run = fc.record({
    count: fc.integer({ min: 1, max: 5000 }),
    noise: createRange(1, 1.25),
    warmUpMs: createRange(0, 20)
  })
  assertProperty(t, 'one build never differs from itself', createRange(0.02, 2), run, run, (costMs, ...runs) => {
    const samples = runs.map(({ count, noise, warmUpMs }) => [[count, costMs * noise + warmUpMs / count]])
    return !['worse', 'better'].includes(getStatus(...samples))
  })

  t.equal(getStatus([[2e6, 0.025]], [[600, 0.25]]), 'inconclusive', 'a trivial route on an idle loop')
  t.equal(getStatus([[570_000, 0.1]], [[285_000, 0.2]]), 'worse', 'a cheap route on a busy loop')
  t.equal(getStatus([[3, 20]], [[3, 35]]), 'inconclusive', 'few requests')
  t.equal(getStatus([[3, 20]], [[3, 200]]), 'worse')
  t.equal(getStatus([[1500, 0.09]], [[300, 0.38]]), 'inconclusive', 'a trivial route before and after V8 optimizes it')
  t.equal(getStatus([[3, 7]], [[3, 35]]), 'inconclusive', 'one of few requests is preempted')
  const steady = Array(4).fill([300, 2])
  t.equal(getStatus(steady, [...steady.slice(1), [300, 6]]), 'inconclusive', 'one outlier among the summaries')
  t.equal(getStatus(steady, Array(4).fill([300, 3])), 'worse')
})
