const { readdirSync, readFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { findMarkedLine } = require('../../fixtures/spin')
const { parseJsonLines } = require('../support/app')
const { COMMANDS, createProject } = require('./project')

t.setTimeout(300_000)

/** The file and line marker of each failing route. */
const FAILING_ROUTES = {
  '/read': ['src/app.js', 'read'],
  '/wait': ['src/app.js', 'wait'],
  '/cpu': ['src/app.js', 'cpu'],
  '/typed/stat': ['src/typed.ts', 'stat'],
  '/typed/cpu': ['src/typed.ts', 'cpu']
}

const RUNNERS = {
  'node:test': { caseCount: 11, args: ['--test', '--experimental-test-coverage', 'guard.node.js'] },
  tap: { caseCount: 15, args: [...COMMANDS.tap, '--allow-incomplete-coverage', 'guard.tap.ts'] },
  Vitest: { caseCount: 15, args: [...COMMANDS.vitest, '--coverage', 'guard'] },
  'Vitest in vmThreads': { caseCount: 15, args: [...COMMANDS.vitest, '--pool=vmThreads', 'guard'] },
  Jest: { caseCount: 11, args: [...COMMANDS.jest, '--coverage', 'guard.jest'] }
}

for (const [runner, { caseCount, args }] of Object.entries(RUNNERS)) {
  t.test(`assertNoBlocking under ${runner}`, async (t) => {
    const { directory, run } = createProject(t)
    const { code, output } = await run(args)
    t.equal(code, 0, 'the runner passes', { output })
    if (runner === 'tap') t.ok(readdirSync(join(directory, '.tap/coverage')).length > 0, 'coverage was enabled')
    else if (args.some((arg) => arg.includes('coverage'))) t.match(output, /app\.js +\| +\d/, 'coverage was enabled')
    const outcomes = parseJsonLines(readFileSync(join(directory, 'outcomes.jsonl'), 'utf8'))
    t.equal(outcomes.length, caseCount)
    for (const { name, ...outcome } of outcomes) {
      const [url] = name.split(' ')
      if (url === '/typed/slow') t.strictSame(outcome.kinds, ['block'], name, { outcome })
      else if (FAILING_ROUTES[url] === undefined) t.strictSame(outcome, { status: 200 }, name)
      else {
        const [file, marker] = FAILING_ROUTES[url]
        const line = findMarkedLine(join(directory, file), marker)
        const message = new RegExp(
          `found 1 problem:\n\nGET ${url}\n.*\n    ${file}:${line}\\b.*\n    ${line} \\| .*// ${marker}\n`
        )
        t.match(outcome, { isError: true, code: 'LOOPWATCH_ERR_BLOCKED', message }, name)
      }
    }
  })
}
