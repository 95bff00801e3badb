const { cpSync, globSync, writeFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { run } = require('./support/run')

const ROOT = join(__dirname, '..')

t.test('the linter rejects an import from a higher layer, and an import cycle', async (t) => {
  const directory = t.testdir({
    '.git': {},
    lib: {
      model: { 'upward.ts': "export type { Thing } from '../runtime/thing'\n" },
      runtime: {
        'thing.ts': 'export type Thing = 1\n',
        'one.ts': "export type { Two } from './two'\nexport type One = 1\n",
        'two.ts': "export type { One } from './one'\nexport type Two = 2\n"
      }
    }
  })
  cpSync(join(ROOT, '.oxlintrc.json'), join(directory, '.oxlintrc.json'))
  writeFileSync(join(directory, 'package.json'), '{}')
  const { code, stdout } = await run(join(ROOT, 'node_modules/.bin/oxlint'), ['--format=unix'], { cwd: directory })
  t.equal(code, 1)
  t.match(stdout, /upward\.ts.*no-restricted-imports/)
  t.match(stdout, /one\.ts.*no-cycle/)
})

t.test('only the entry points are at the top level of lib', async (t) => {
  t.strictSame(globSync('*.ts', { cwd: join(ROOT, 'lib') }).sort(), ['index.ts', 'register.ts', 'strict.ts'])
})
