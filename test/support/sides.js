const { join } = require('node:path')
const { FIXTURES } = require('./app')
const { runNode } = require('./run')

/** Runs a script of fixtures/faults on one side. `printed` holds the JSON values that it wrote. */
async function runSide(side, [script, ...args], { flags = [], env, ...options } = {}) {
  const result = await runNode([...flags, join(FIXTURES, 'faults', script), ...args], {
    env: { SIDE: side, ...env },
    timeout: 90_000,
    ...options
  })
  const printed = result.stdout.split('\n').flatMap((line) => (line === '' ? [] : [JSON.parse(line)]))
  return { ...result, printed }
}

const getOutcome = ({ code, signal, printed }) => ({ code, signal, printed })

/** Asserts that a script succeeds without the plugin, and prints the same with it. Returns the plugin's run. */
async function assertSameBehavior(t, command, options) {
  const [bare, plugin] = await Promise.all(['bare', 'plugin'].map((side) => runSide(side, command, options)))
  t.ok(bare.code === 0 && bare.printed.length > 0, 'it works without the plugin', { stderr: bare.stderr })
  t.strictSame(getOutcome(plugin), getOutcome(bare), 'and the same with it', { stderr: plugin.stderr.slice(-2000) })
  return plugin
}

/** The plugin's messages about unavailable features, skipped apps and failures. Its own slowness depends on the machine. */
const getDiagnostics = ({ logs }) =>
  logs
    .map(({ msg }) => msg)
    .filter((msg) => /^(Starting )?fastify-loopwatch(:(?! reporting blocked)| failed)/.test(msg))

const getFindings = ({ logs }, kind) =>
  logs.map(({ loopwatch }) => loopwatch).filter((finding) => finding?.kind === kind)

module.exports = { assertSameBehavior, getFindings, getDiagnostics, runSide }
