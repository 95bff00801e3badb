const { join } = require('node:path')
const t = require('tap')
const { FIXTURES, parseJsonLines } = require('../support/app')
const { runNode } = require('../testing/project')

t.jobs = 2

const REGISTER = 'fastify-loopwatch/register'

/** The fixture serves two apps, one after the other. */
async function run(flags, { env, options } = {}) {
  const args = [...flags, join(FIXTURES, 'sync-io/no-plugin.js'), ...(options ? [JSON.stringify(options)] : [])]
  const { code, output } = await runNode(args, { cwd: FIXTURES, env })
  const lines = parseJsonLines(output)
  const found = lines.flatMap(({ loopwatch }) =>
    loopwatch?.request ? [`${loopwatch.kind} ${loopwatch.request.route}`] : []
  )
  return { code, output, found: found.sort(), apps: lines.filter(({ statuses }) => statuses) }
}

const BLOCKS = ['block /work', 'block /work']
const CALLS = ['sync-io /read', 'sync-io /read']
// On a busy machine the first request may count as a block too.
const getStableFindings = ({ found }) => found.filter((each) => each !== 'block /read')

const PRELOADS = {
  '--import': { flags: ['--import', REGISTER] },
  '--require': { flags: ['--require', REGISTER] },
  NODE_OPTIONS: { flags: [], env: { NODE_OPTIONS: `--import ${REGISTER}` } },
  'both flags at once': { flags: ['--require', REGISTER, '--import', REGISTER] }
}

for (const [name, { flags, env }] of Object.entries(PRELOADS)) {
  t.test(`${name} watches every instance`, async (t) => {
    const result = await run(flags, { env })
    t.equal(result.code, 0)
    t.strictSame(result.apps, Array(2).fill({ statuses: [200, 200], hasSnapshot: true }))
    t.strictSame(getStableFindings(result), [...BLOCKS, ...CALLS])
  })
}

t.test('without the preload, nothing is found', async (t) => {
  t.match(await run([]), { code: 0, found: { length: 0 }, apps: [{ hasSnapshot: false }] })
})

t.test('options come from the environment, and explicit ones win', async (t) => {
  const flags = ['--import', REGISTER]
  const env = { LOOPWATCH_THRESHOLD_MS: ' 60000 ', LOOPWATCH_HANG_MS: '' }
  t.strictSame(getStableFindings(await run(flags, { env })), CALLS)
  t.strictSame(getStableFindings(await run(flags, { env, options: { thresholdMs: 50 } })), [...BLOCKS, ...CALLS])
  t.strictSame(
    getStableFindings(await run(flags, { env, options: { allow: [{ route: '/read' }] } })),
    [],
    'the rest stays'
  )
})

t.test('a bad variable is named, and the app runs unwatched', async (t) => {
  const { code, output } = await run(['--import', REGISTER], { env: { LOOPWATCH_HANG_MS: '2s' } })
  t.equal(code, 0)
  t.match(output, /skipped.*LOOPWATCH_HANG_MS.* must be a number from 100 .* but is '2s'/)
})
