// Installs the package with Yarn's Plug'n'Play, which keeps it in a zip file. It needs the npm registry.

const { copyFileSync, mkdtempDisposableSync, writeFileSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const t = require('tap')
const { PACKAGE_DIRECTORY } = require('../support/package')
const { run, runNode } = require('../support/run')

const ROOT = join(__dirname, '../..')
const YARN = join(ROOT, 'node_modules/@yarnpkg/cli-dist/bin/yarn.js')

t.test("Yarn's Plug'n'Play", async (t) => {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'loopwatch-'))
  const cwd = directory.path
  const runNpm = async (...args) => (await run('npm', args, { cwd })).stdout.trim()
  const tarball = await runNpm('pack', '--ignore-scripts', PACKAGE_DIRECTORY)
  const registry = new URL(await runNpm('config', 'get', 'registry'))
  const env = {
    YARN_NPM_REGISTRY_SERVER: registry.href,
    YARN_UNSAFE_HTTP_WHITELIST: registry.hostname,
    YARN_GLOBAL_FOLDER: join(cwd, '.global'),
    YARN_ENABLE_TELEMETRY: '0',
    YARN_ENABLE_IMMUTABLE_INSTALLS: '0'
  }
  const runYarn = (...args) => runNode([YARN, ...args], { cwd, env })
  writeFileSync(join(cwd, 'package.json'), '{}')
  copyFileSync(join(ROOT, 'fixtures/faults/yarn-app.js'), join(cwd, 'app.js'))
  const install = await runYarn('add', 'fastify', `fastify-loopwatch@file:./${tarball}`)
  t.equal(install.code, 0, 'it installs', { stdout: install.stdout })

  const { code, stdout, stderr, logs } = await runYarn('node', 'app.js')
  const diagnostics = logs.filter(({ msg }) => /^(Starting )?fastify-loopwatch(:| failed)/.test(msg))
  t.strictSame([code, stdout, diagnostics], [0, 'pnp\n', []], 'it runs', { stderr })
  const getFindings = (kind, route) =>
    logs
      .map(({ loopwatch }) => loopwatch)
      .filter((finding) => finding?.kind === kind && finding.request?.route === route)
  t.match(getFindings('sync-io', '/read'), {
    length: 1,
    0: { call: 'fs.readFileSync', origin: { function: 'read', file: /app\.js$/ } }
  })
  for (const kind of ['block', 'hang'])
    t.match(getFindings(kind, '/block').at(-1), { origin: { function: 'blockLoop', file: /app\.js$/ } }, kind)
  t.ok(
    getFindings('block', '/block')[0].stack.some(
      (frame) => frame.file.includes('.zip') && frame.function !== '<anonymous>'
    ),
    'a frame in a zip file has its function name'
  )
})
