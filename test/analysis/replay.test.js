const t = require('tap')
const { requireInternal } = require('../support/package')
const { assertBlocks } = require('../support/run-scenario')
const { GROUPS, listIncidents } = require('../support/scenarios')
const { getScenarioKey, readTraces } = require('../support/traces')

const { classifyStall } = requireInternal('analysis/classify-stall')
const { sumMs } = requireInternal('model/math')

const getBlocks = (trace) => classifyStall(trace).parts.flatMap(({ block }) => block ?? [])

for (const machine of ['idle', 'loaded']) {
  const tracesByKey = readTraces(machine)
  const traces = [...tracesByKey.values()].flat()

  t.test(`the scenarios, as recorded on the ${machine} machine`, async (t) => {
    for (const group of [...GROUPS, ...listIncidents()]) {
      for (const scenario of group.scenarios) {
        const name = getScenarioKey(group, scenario)
        assertBlocks(t, tracesByKey.get(name).flatMap(getBlocks), { ...scenario, name })
      }
    }
  })

  t.test(`every trace of the ${machine} machine`, async (t) => {
    const isUnbalanced = (trace) => {
      const { charges, stoppedMs } = classifyStall(trace)
      const lostMs = sumMs(trace.segments) - sumMs(charges)
      return lostMs < -0.01 || lostMs > stoppedMs + 0.01
    }
    t.same(traces.filter(isUnbalanced), [], 'charges its whole time to routes, less any suspension')
    t.notMatch(JSON.stringify(traces.flatMap(getBlocks)), /fastify-loopwatch/, 'has none of our own frames')
    const before = JSON.stringify(traces)
    t.equal(
      JSON.stringify(traces.map(getBlocks)),
      JSON.stringify(JSON.parse(before).map(getBlocks)),
      'gives one result'
    )
    t.equal(JSON.stringify(traces), before, 'is left unchanged')
  })
}
