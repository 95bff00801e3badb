const { readFileSync, writeFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { findMarkedLine } = require('../../fixtures/spin')
const { COMMANDS, createProject } = require('./project')

t.setTimeout(300_000)

const STRICT = 'fastify-loopwatch/strict'
const { directory, run } = createProject(t)

const configureVitest = (pool) => ({
  getArgs: (files) => [...COMMANDS.vitest, `--pool=${pool}`, ...files],
  env: { SETUP_FILE: STRICT },
  expectedTotals: /Tests +4 failed \| 3 passed/
})
const configureJest = (flag) => ({
  getArgs: (files) => [...COMMANDS.jest, ...files, flag, '--setupFilesAfterEnv', STRICT],
  // Jest has no hook that can fail a concurrent test.
  expectedTotals: /Tests: +3 failed, 4 passed/
})
const configureNode = (reporter) => ({
  getArgs: (files) => [
    '--import',
    STRICT,
    '--test',
    `--test-reporter=${reporter}`,
    ...files.map((file) => `${file}.node.js`)
  ],
  expectedTotals: /pass 3\n. fail 4/
})
const RUNNERS = {
  'node:test': configureNode('spec'),
  tap: {
    getArgs: (files) => [
      ...COMMANDS.tap,
      '--disable-coverage',
      '--allow-empty-coverage',
      `--node-arg=--import=${STRICT}`,
      ...files.map((file) => `${file}.tap.js`)
    ]
  },
  Vitest: configureVitest('forks'),
  Jest: configureJest('--runInBand')
}
const VARIANTS = {
  "node:test's TAP reporter": configureNode('tap'),
  'Vitest in threads': configureVitest('threads'),
  'Vitest in vmForks': configureVitest('vmForks'),
  'Jest in workers': configureJest('--maxWorkers=2')
}

writeFileSync(join(directory, 'allow.json'), JSON.stringify([{ route: 'GET /read', call: 'fs.readFileSync' }]))

for (const [runner, { getArgs, env }] of Object.entries(RUNNERS)) {
  t.test(`a suite with only allowed problems passes under ${runner}`, async (t) => {
    const { code, output } = await run(getArgs(['first']), {
      ...env,
      FIRST: '/clean /lazy /log /read',
      LOOPWATCH_ALLOW_FILE: 'allow.json'
    })
    t.equal(code, 0, 'exit code', { output })
    t.strictSame(output.match(/fastify-loopwatch[ :].*|"level":.*/g), [
      'fastify-loopwatch checked 4 requests: no problems.'
    ])
  })
}

for (const [runner, { getArgs, env, expectedTotals }] of Object.entries({ ...RUNNERS, ...VARIANTS })) {
  t.test(`a blocking suite fails under ${runner}`, async (t) => {
    const summary = join(directory, 'summary.md')
    writeFileSync(summary, '')
    const { code, output } = await run(getArgs(['first', 'second', 'named']), {
      ...env,
      GITHUB_ACTIONS: 'true',
      GITHUB_WORKSPACE: join(directory, '..'),
      GITHUB_STEP_SUMMARY: summary,
      FIRST: '/wait /wait /cpu',
      SECOND: '/clean /tail-call'
    })
    t.equal(code, 1, 'exit code', { output })
    t.match(output, /found 2 problems:[^]*GET \/cpu[^]*GET \/wait\s.*\(2 times\)/)
    t.match(output, /GET \/read\n(.*\n){3}.*Test: "(concurrent > )?blocking"\n/)
    t.match(output, /GET \/exists\n(.*\n){3}.*Test: "on a socket"\n/)
    t.match(output, 'Set LOOPWATCH_ALLOW_FILE to its path')
    if (expectedTotals) t.match(output, expectedTotals, 'only the blocking tests fail')
    for (const marker of ['read', 'exists', 'wait', 'cpu', 'tail-call']) {
      const line = findMarkedLine(join(directory, 'src/app.js'), marker)
      t.match(output, `  src/app.js:${line}`)
      t.match(readFileSync(summary, 'utf8'), `  src/app.js:${line}`)
      const annotation = new RegExp(`^\\s*::error file=project/src/app.js,line=${line},title=fastify-loopwatch`, 'gm')
      t.equal(output.match(annotation)?.length, 1, `one annotation for ${marker}`)
    }
  })
}

t.test('node:test fails the subtest that made the request, after its own hooks', async (t) => {
  const { output } = await run(['--import', STRICT, '--test-reporter=tap', 'subtests.node.js'])
  t.strictSame(
    [...output.matchAll(/^ *(ok|not ok) \d+ - (.*)/gm)].map(([, result, name]) => `${result} ${name}`),
    [
      'not ok inner',
      'not ok outer',
      'ok /clean',
      'not ok /exists',
      'not ok /wait',
      'not ok chains',
      'not ok with hooks'
    ]
  )
  t.strictSame(output.match(/(?<=Test: ").*(?=")/g), [
    'outer > inner',
    'chains > /exists',
    'chains > /wait',
    'with hooks'
  ])
  t.match(output, 'after hook ran')
})

t.test('a retry, an ignored failure or an error of the test hides no problem', async (t) => {
  for (const CASE of ['todo', 'expectFailure', 'throws']) {
    const result = await run(['--import', STRICT, '--test', 'ignored-failures.node.js'], { CASE })
    t.match(result, { code: 1, output: `Test: "${CASE}"` }, CASE)
    if (CASE === 'throws') t.match(result.output, 'test error')
  }
  const { code, output } = await run([...COMMANDS.vitest, 'ignored-failures'], { SETUP_FILE: STRICT })
  t.equal(code, 1)
  for (const text of ['Test: "retried"', 'Test: "expected to fail"', '1 failed | 1 expected fail'])
    t.match(output, text)
})

t.test('a suggested rule can be pasted into the allow file, and allows only its own problem', async (t) => {
  const runFirst = (env) => run(['--import', STRICT, 'first.node.js'], env)
  const [rule] = /(?<=Or allow it: ).*/.exec((await runFirst({ FIRST: '/read' })).output)
  writeFileSync(join(directory, 'pasted.json'), `[${rule}]`)
  t.match(await runFirst({ FIRST: '/read /exists', LOOPWATCH_ALLOW_FILE: 'pasted.json' }), {
    code: 1,
    output: /found 1 problem:\s+GET \/exists/
  })
  t.match(await runFirst({ FIRST: '/clean', LOOPWATCH_ALLOW_FILE: 'missing.json' }), {
    code: 1,
    output: `Cannot use the allow file ${join(directory, 'missing.json')}: it does not exist.`
  })
})

t.test('a suite with the plugin disabled fails', async (t) => {
  const env = { FIRST: '/read', LOOPWATCH_ENABLED: '0' }
  t.match(await run(['--import', STRICT, 'first.node.js'], env), { code: 1, output: 'the plugin is disabled' })
})

t.test('--import is an error under Jest and Vitest, where it could not fail the run', async (t) => {
  for (const command of [COMMANDS.jest, COMMANDS.vitest]) {
    t.match(await run([...command, 'first'], { NODE_OPTIONS: `--import ${STRICT}`, FIRST: '/read' }), {
      code: 1,
      output: 'Name fastify-loopwatch/strict in setupFilesAfterEnv (Jest) or setupFiles (Vitest)'
    })
  }
})
