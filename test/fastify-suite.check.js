// Runs the tests that Fastify ships, with the plugin preloaded. Each test that passes without it must pass with it.

const { globSync } = require('node:fs')
const { dirname, join } = require('node:path')
const t = require('tap')
const { runNode } = require('./support/run')

const FASTIFY = dirname(require.resolve('fastify'))

/** These tests inspect the plugin tree or the hook list, in which the plugin is visible. */
const EXPECTED_FAILURES = [
  /^plugin\.2\.test\.js: (set the plugin name based on the plugin displayName|plugin name will change)/,
  /^plugin\.4\.test\.js: hasPlugin returns true when using no encapsulation/,
  /^pretty-print\.test\.js: pretty print - (empty plugins|includeMeta, includeHooks)/
]

/** This file leaves an app open that throws on any later warning, such as a `pause` finding on a loaded machine. */
const FORBIDS_WARNINGS = 'skip-reply-send.test.js'

// The tests of Fastify's own maintenance scripts are excluded, because they test links to web sites.
const files = globSync('**/*.test.{js,mjs}', { cwd: join(FASTIFY, 'test'), exclude: ['scripts/**'] }).sort()
t.ok(files.length > 100, 'Fastify ships its tests')

async function runTestFile(file, ...flags) {
  const { code, stdout } = await runNode([...flags, '--test-reporter=tap', join('test', file)], {
    cwd: FASTIFY,
    timeout: 120_000
  })
  const getTestNames = (status) =>
    [...stdout.matchAll(new RegExp(`^${status} \\d+ - (.*)$`, 'gm'))].map((match) => match[1])
  return { code, passed: getTestNames('ok'), failed: getTestNames('not ok') }
}

const hasCrashed = ({ code, failed }) => code !== 0 && failed.length === 0

t.setTimeout(30 * 60_000)

for (const file of files) {
  t.test(file, async (t) => {
    const runPreloaded = () => runTestFile(file, '--require', require.resolve('fastify-loopwatch/register'))
    const first = await runPreloaded()
    if (first.code === 0) return t.pass(`${first.passed.length} tests`)
    const { code, passed } = await runTestFile(file)
    if (passed.length === 0) return t.pass('needs a dev dependency of Fastify', { skip: true })
    // Some of its tests race against timers, so a test counts as a regression only if it fails twice.
    const second = await runPreloaded()
    const regressions = passed.filter((name) => !first.passed.includes(name) && !second.passed.includes(name))
    const isExpected = (name) => EXPECTED_FAILURES.some((pattern) => pattern.test(`${file}: ${name}`))
    t.same(
      regressions.filter((name) => !isExpected(name)),
      [],
      `${passed.length} tests`
    )
    // A crash after the last test is not reported as a failed test.
    if (code === 0 && file !== FORBIDS_WARNINGS)
      t.notOk([first, second].every(hasCrashed), 'no error exit that a failed test does not explain')
  })
}
