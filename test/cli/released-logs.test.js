// Each log was written by that release for fixtures/logs/shop.js; only paths and the host name were changed. The one of
// 0.2 also has a route that leaks. Each `.report.jsonl` is the output of `report --json` in 0.2.
const { readFileSync } = require('node:fs')
const t = require('tap')
const { getReport } = require('./run')

const readFixture = (name) => readFileSync(require.resolve(`../../fixtures/logs/${name}.jsonl`), 'utf8')

async function getReports(name) {
  const { fixFirst, ...actual } = await getReport(readFixture(name))
  return { fixFirst, actual, expected: JSON.parse(readFixture(`${name}.report`)) }
}

t.test('a log of 0.1 gives the same JSON as in 0.2', async (t) => {
  const { actual, expected, fixFirst } = await getReports('format-1')
  for (const alert of actual.alerts) delete alert.lastSeenTime
  t.strictSame(actual, expected)
  t.has(fixFirst, { subject: 'Pool db' })
})

t.test(
  'a log of 0.2 gives the same JSON, except that leaks and unresolved alerts last until its last line',
  async (t) => {
    const { actual, expected } = await getReports('release-0.2')
    const lines = readFixture('release-0.2').trimEnd().split('\n').map(JSON.parse)
    const lastTime = lines.at(-1).time
    const [unreleased, , released] = lines
      .map(({ loopwatch }) => loopwatch)
      .filter((each) => each?.kind === 'pool-leak')
    const leak = actual.problems.pop()
    t.has(leak, { fingerprint: expected.problems.pop().fingerprint, count: 2, lastTime })
    t.equal(Math.round(leak.totalMs), Math.round(released.durationMs + lastTime - unreleased.time))
    t.equal(leak.examples[0].requestId, unreleased.request.id)
    expected.alerts.at(-1).lastSeenTime = lastTime
    expected.period.to = lastTime
    t.strictSame(actual, expected)
  }
)
