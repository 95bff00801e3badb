// Shows that recording works in a real process. The classification of all scenarios is in analysis/replay.test.js.

const t = require('tap')
const { assertBlocks, runScenario, startGroup } = require('../../support/run-scenario')
const { GROUPS } = require('../../support/scenarios')

for (const group of GROUPS) {
  const scenarios = group.scenarios.filter(({ isLive }) => isLive)
  if (scenarios.length === 0) continue
  t.test(`${group.fixture}${group.hasTraffic ? ' under traffic' : ''}`, async (t) => {
    const app = await startGroup(t, group)
    for (const scenario of scenarios) assertBlocks(t, await runScenario(app, scenario), scenario)
    await app.stopTraffic()
  })
}
