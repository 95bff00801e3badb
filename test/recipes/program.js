const { spawn } = require('node:child_process')
const { once } = require('node:events')
const { join } = require('node:path')
const { readExample } = require('../../fixtures/doc-example')
const { FIXTURES, createCleanEnv, parseJsonLines, waitUntil } = require('../support/app')

/** Starts a Node process, and observes it only through its log. */
function startProgram(t, args, { env, cwd } = {}) {
  const child = spawn(process.execPath, args, { cwd, env: createCleanEnv(env), stdio: ['ignore', 'pipe', 'pipe'] })
  const ended = once(child, 'close')
  t.teardown(() => child.kill('SIGKILL'))
  let output = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk))
  const getLogs = () => parseJsonLines(output.slice(0, output.lastIndexOf('\n')))
  const waitForLog = (predicate) =>
    waitUntil(
      () => getLogs().find(predicate),
      () => `${predicate} in:\n${output}`
    )

  return {
    getLogs,
    waitForLog,
    /** Waits for the log line of a block whose finding satisfies `predicate`. */
    waitForBlock: (predicate) => waitForLog(({ loopwatch }) => loopwatch?.kind === 'block' && predicate(loopwatch)),
    async send(path, body) {
      const { msg } = await waitForLog(({ msg }) => msg?.startsWith('Server listening at http://127.0.0.1'))
      const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) }
      const response = await fetch(msg.split(' ').at(-1) + path, body && post)
      return { status: response.status, body: await response.text() }
    },
    async stop() {
      child.kill('SIGTERM')
      await ended
      return output
    }
  }
}

/** Runs a recipe of docs/recipes.md in an app, between the definitions in `before` and the code in `after`. */
function startRecipe(t, heading, before, after = "await app.listen({ port: 0, host: '127.0.0.1' })") {
  const source = `import Fastify from 'fastify'
    import { spin } from ${JSON.stringify(join(FIXTURES, 'spin.js'))}
    const app = Fastify({ logger: true })
    ${before}
    ${readExample('recipes.md', heading)}
    ${after}`
  // With its own package.json, the app imports the installed tarball, not the checkout.
  return startProgram(t, ['app.mjs'], { cwd: t.testdir({ 'package.json': '{}', 'app.mjs': source }) })
}

module.exports = { startProgram, startRecipe }
