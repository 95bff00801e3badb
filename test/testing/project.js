const { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { FIXTURES } = require('../support/app')
const { run } = require('../support/run')

const ROOT = join(__dirname, '../..')
const MODULES = realpathSync(join(ROOT, 'node_modules'))

/** Runs Node without the inherited environment variables that configure the guard. */
async function runNode(args, { cwd, env } = {}) {
  const names = Object.keys(process.env).filter((name) => /^(LOOPWATCH|GITHUB|NODE_TEST|FORCE_COLOR)/.test(name))
  const unset = Object.fromEntries(names.map((name) => [name, undefined]))
  const { code, stdout, stderr } = await run(process.execPath, args, { cwd, env: { ...unset, NO_COLOR: '1', ...env } })
  return { code, output: `${stdout}${stderr}` }
}

/** Copies the sample project to a temporary directory, from which it resolves the packed package and the runners. */
function createProject(t) {
  const parent = realpathSync(mkdtempSync(join(tmpdir(), 'loopwatch-')))
  t.teardown(() => rmSync(parent, { recursive: true, force: true }))
  const directory = join(parent, 'project')
  symlinkSync(MODULES, join(parent, 'node_modules'), 'junction')
  cpSync(join(FIXTURES, 'testing/project'), directory, { recursive: true })
  writeFileSync(join(directory, 'package.json'), '{ "name": "sample" }')
  // With a different plugin list, tap would rebuild itself in the node_modules that the other test files are using.
  const [plugins] = /^plugin:\n( {2}- .*\n)+/m.exec(readFileSync(join(ROOT, '.taprc'), 'utf8'))
  writeFileSync(join(directory, '.taprc'), plugins)
  return { directory, run: (args, env) => runNode(args, { cwd: directory, env }) }
}

/** The arguments of Node that start each runner. Jest needs the flag to require Fastify's ESM-only dependencies. */
const COMMANDS = {
  jest: ['--experimental-vm-modules', join(MODULES, 'jest/bin/jest.js')],
  tap: [join(MODULES, '.bin/tap'), '--timeout=120'],
  vitest: [join(MODULES, 'vitest/vitest.mjs'), 'run']
}

module.exports = { COMMANDS, createProject, runNode }
