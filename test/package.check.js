// Installs the package outside the checkout, as a user would. It needs the npm registry.

const { copyFileSync, mkdtempDisposableSync, readdirSync, writeFileSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { dirname, join } = require('node:path')
const { pathToFileURL } = require('node:url')
const t = require('tap')
const { run, runNode } = require('./support/run')

const ROOT = join(__dirname, '..')
const TSC = join(dirname(require.resolve('typescript/package.json')), 'bin/tsc')

const APP = `
async function main() {
  if (typeof loopwatch !== 'function' || named !== loopwatch || typeof assertNoBlocking !== 'function') throw new Error('bad exports')
  const app = Fastify()
  await app.register(loopwatch, { thresholdMs: 60 })
  app.get('/slow', { config: { loopwatch: { thresholdMs: 70 } } }, async function blockLoop() {
    for (const end = Date.now() + 600; Date.now() < end; );
  })
  await app.inject('/slow')
  console.log(app.loopwatch.snapshot().lag.maxMs > 100)
  await app.close()
}
main()`
const IMPORTS = `import Fastify from 'fastify'
import loopwatch, { loopwatch as named } from 'fastify-loopwatch'
import { assertNoBlocking } from 'fastify-loopwatch/testing'`
const REQUIRES = `const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const { loopwatch: named } = require('fastify-loopwatch')
const { assertNoBlocking } = require('fastify-loopwatch/testing')`
const FILES = {
  'package.json': '{}',
  'app.mjs': IMPORTS + APP,
  'app.cjs': REQUIRES + APP,
  'app.mts': IMPORTS + APP,
  'app.cts': IMPORTS + APP
}

async function assertSuccess(t, command, args, cwd) {
  const { code, stdout, stderr } = await run(command, args, { cwd })
  t.equal(code, 0, `${command} ${args[0]}`, { stdout, stderr })
}

function createTemporaryDirectory(t) {
  const { path, remove } = mkdtempDisposableSync(join(tmpdir(), 'loopwatch-'))
  t.teardown(remove)
  return path
}

async function installAndUse(t, source) {
  const cwd = createTemporaryDirectory(t)
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(cwd, name), text)
  await assertSuccess(t, 'npm', ['install', source, 'fastify', '@types/node@26'], cwd)
  for (const file of ['app.mjs', 'app.cjs']) {
    const { stdout, logs } = await runNode([file], { cwd })
    t.equal(stdout, 'true\n', file)
    t.match(
      logs.find(({ loopwatch }) => loopwatch?.request),
      { loopwatch: { request: { route: '/slow' }, origin: { function: 'blockLoop' } } }
    )
  }
  await assertSuccess(
    t,
    TSC,
    ['--noEmit', '--strict', '--module', 'node16', '--types', 'node', 'app.mts', 'app.cts'],
    cwd
  )
  await assertSuccess(t, join(cwd, 'node_modules/.bin/fastify-loopwatch'), ['--help'], cwd)
}

t.test('from npm pack', async (t) => {
  const outputDirectory = createTemporaryDirectory(t)
  await assertSuccess(t, 'npm', ['pack', '--pack-destination', outputDirectory], ROOT)
  const tarball = join(outputDirectory, readdirSync(outputDirectory)[0])
  await assertSuccess(t, 'npx', ['publint', 'run', '--strict', tarball], ROOT)
  await assertSuccess(t, 'npx', ['attw', '--profile', 'node16', tarball], ROOT)
  await installAndUse(t, tarball)

  // Version 2 of the metrics SDK needs API 1.9.
  for (const [apiVersion, metricsVersion] of [
    ['1.8', '1'],
    ['1.9', '2']
  ]) {
    await t.test(`with OpenTelemetry API ${apiVersion}, trace SDK 2 and metrics SDK ${metricsVersion}`, async (t) => {
      const cwd = createTemporaryDirectory(t)
      writeFileSync(join(cwd, 'package.json'), '{}')
      copyFileSync(join(ROOT, 'fixtures/otel/sdk-2-app.js'), join(cwd, 'app.js'))
      const packages = [`api@${apiVersion}`, 'sdk-trace-node@2', `sdk-metrics@${metricsVersion}`]
      const specifiers = packages.map((name) => `@opentelemetry/${name}`)
      await assertSuccess(t, 'npm', ['install', tarball, 'fastify', ...specifiers], cwd)
      const { stdout, stderr } = await runNode(['app.js'], { cwd })
      t.notMatch(stderr, 'fastify-loopwatch failed')
      const { blockParents, delayedEvents, metricNames } = JSON.parse(stdout)
      t.ok(blockParents.includes('/block'), 'the block is a child of its request', { blockParents })
      t.equal(delayedEvents[0], 'loopwatch.delayed')
      for (const name of ['route.requests', 'block.duration.seconds', 'lag.max.seconds'])
        t.ok(metricNames.includes(`loopwatch.${name}`), name)
    })
  }
})

t.test('from a git URL', (t) => installAndUse(t, `git+${pathToFileURL(ROOT).href}`))
