// Records the scenarios' traces for the replay tests: node scripts/record-traces.js idle|loaded [PATTERN]
// With a pattern, it replaces only the groups whose fixture matches. Run `npm run install:packed` first.

const { spawn } = require('node:child_process')
const { mkdtempDisposableSync, openSync, readFileSync, truncateSync } = require('node:fs')
const { availableParallelism, tmpdir } = require('node:os')
const { join } = require('node:path')
const { runScenario, startGroup } = require('../test/support/run-scenario')
const { GROUPS, listIncidents } = require('../test/support/scenarios')
const { getScenarioKey, readTraces, writeTraces } = require('../test/support/traces')

const [machine, pattern] = process.argv.slice(2)
const BUSY_PROCESS = 'for (const end = Date.now() + 600_000; Date.now() < end; );'

const parseTraces = (stderr) =>
  Array.from(stderr.matchAll(/^LOOPWATCH-TRACE \d+: (.*)\n/gm), ([, json]) => JSON.parse(json))

async function main() {
  if (!['idle', 'loaded'].includes(machine)) throw new Error('The first argument must be "idle" or "loaded".')
  using children = new DisposableStack()
  const teardown = (stop) => children.defer(stop)
  for (let count = machine === 'loaded' ? 2 * availableParallelism() : 0; count > 0; count--)
    children.use(spawn(process.execPath, ['-e', BUSY_PROCESS]))
  // On a pipe, a long trace is written in parts, and log lines come between them.
  const stderrPath = join(children.use(mkdtempDisposableSync(join(tmpdir(), 'traces-'))).path, 'stderr')
  const stderr = openSync(stderrPath, 'a')
  const traces = pattern === undefined ? new Map() : readTraces(machine)
  for (const group of [...GROUPS, ...listIncidents()].filter(({ fixture }) => fixture.match(pattern ?? ''))) {
    const app = await startGroup({ teardown }, group, { env: { NODE_DEBUG: 'loopwatch-trace' }, stderr })
    for (const scenario of group.scenarios) {
      await runScenario(app, scenario)
      const recorded = parseTraces(readFileSync(stderrPath, 'utf8')).filter(
        ({ end, epochOffsetMs }) => end + epochOffsetMs > app.clearTime
      )
      traces.set(getScenarioKey(group, scenario), recorded)
      truncateSync(stderrPath)
    }
    await app.stopTraffic()
    app.child.kill()
    console.log(group.fixture)
  }
  writeTraces(machine, traces)
}

main()
