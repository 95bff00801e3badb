const { readFileSync } = require('node:fs')
const { dirname, join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const { readExample } = require('../../fixtures/doc-example')
const { startServers } = require('../../fixtures/pools/servers')
const { FIXTURES, waitUntil } = require('../support/app')
const { runNode } = require('../support/run')
const { startProgram } = require('./program')

const TSC = join(dirname(require.resolve('typescript/package.json')), 'bin/tsc')

/** On a loaded machine a block can merge with the previous one, whose library is then named, so the request is repeated. */
function waitForLibraryBlock(app, packageName, route, body) {
  const isExpected = ({ loopwatch }) =>
    loopwatch?.request?.route === route && loopwatch.library?.package === packageName
  return waitUntil(async () => {
    await app.send(route, body)
    await sleep(200)
    return app.getLogs().find(isExpected)
  })
}

t.test('NestJS', async (t) => {
  const cwd = t.testdir({
    'package.json': JSON.stringify({
      type: 'module',
      jest: {
        setupFilesAfterEnv: ['fastify-loopwatch/strict'],
        testRegex: 'spec.js$',
        transform: {},
        testTimeout: 60_000
      }
    }),
    // The settings of `nest build`.
    'tsconfig.json': JSON.stringify({
      compilerOptions: { module: 'nodenext', experimentalDecorators: true, emitDecoratorMetadata: true, noCheck: true }
    }),
    'app.module.ts': readFileSync(join(FIXTURES, 'recipes/nest/app.module.ts'), 'utf8'),
    'main.ts': `${readExample('recipes.md', 'NestJS', 'ts')}
      adapter.getInstance().log.info({ pools: adapter.getInstance().loopwatch.snapshot().pools })`,
    'app.spec.ts': readExample('recipes.md', 'Jest', 'ts')
  })
  const [{ postgres }, build] = await Promise.all([startServers(t, 'postgres'), runNode([TSC], { cwd })])
  t.has(build, { code: 0, stdout: '' }, 'it compiles')
  const env = { DATABASE_URL: postgres, PORT: '0' }

  await t.test('each block has the advice for its library', async (t) => {
    const app = startProgram(t, ['main.js'], { cwd, env })
    const contact = { name: 'Ada', email: 'ada@example.com', site: 'https://example.com/ada' }
    const cases = [
      ['/contacts', 'class-validator', /Lower bodyLimit.* ValidationPipe/, { contacts: Array(10_000).fill(contact) }],
      ['/orders', 'typeorm', /Fetch fewer rows.* take/],
      ['/users', 'class-transformer', /Paginate.* ClassSerializerInterceptor/]
    ]
    for (const [route, name, advice, body] of cases) {
      const { msg } = await waitForLibraryBlock(app, name, route, body)
      t.match(msg, advice, msg)
    }
    t.match((await app.waitForLog(({ pools }) => pools)).pools, [{ name: 'db', limit: 10 }])
  })

  await t.test('Jest fails for the route that blocks, and no other', async (t) => {
    const jest = ['--experimental-vm-modules', require.resolve('jest/bin/jest')]
    const { code, stdout, stderr } = await runNode(jest, { cwd, env })
    t.equal(code, 1)
    t.match(stdout + stderr, /found 1 problem:\s+GET \/users\n.*Fix: .*ClassSerializerInterceptor/s)
  })
})
