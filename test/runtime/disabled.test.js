const { join } = require('node:path')
const t = require('tap')
const { FIXTURES, parseJsonLines } = require('../support/app')
const { runNode } = require('../support/run')

t.jobs = 2

async function readFootprint({ flags = [], options, env }) {
  const args = [...flags, join(FIXTURES, 'fleet/footprint.js'), ...(options ? [JSON.stringify(options)] : [])]
  const { stdout, stderr } = await runNode(args, { env })
  return parseJsonLines(stdout)[0] ?? { stderr }
}

const createFootprint = (value) => ({ threads: value, wrappers: value, fastifyHooks: value, subscribers: value })

t.test('the enabled plugin has a footprint', async (t) => {
  t.has(await readFootprint({ options: {} }), { footprint: createFootprint(true) })
})

for (const [name, setup] of Object.entries({
  'enabled: false': { options: { enabled: false }, env: { LOOPWATCH_ENABLED: '1' } },
  'the variable, over the option': { options: { enabled: true }, env: { LOOPWATCH_ENABLED: '0' } },
  'the variable, under the preload': {
    flags: ['--require', require.resolve('fastify-loopwatch/register')],
    env: { LOOPWATCH_ENABLED: 'false', LOOPWATCH_HANG_MS: 'wrong' }
  }
})) {
  t.test(`disabled by ${name}, the plugin has no footprint and its methods work`, async (t) => {
    t.strictSame(await readFootprint(setup), {
      footprint: { ...createFootprint(false), asyncHooks: false },
      results: { body: '{"delay":null}', result: 7, windowMs: 0, findings: [] }
    })
  })
}
