const { globSync, readFileSync } = require('node:fs')
const { basename, join } = require('node:path')
const t = require('tap')
const { FIXTURES } = require('../support/app')
const { requireInternal } = require('../support/package')
const { runNode } = require('../support/run')

const { PATCH_NAMES } = requireInternal('testing/patches')
const ROOT = join(__dirname, '../..')

const [section] = /^## What the guard patches\n[^]*?^## /m.exec(readFileSync(join(ROOT, 'docs/testing.md'), 'utf8'))
const rows = [...section.matchAll(/^\| (`.*?) \| (.*?) +\|/gm)].map(([, names, scope]) => ({
  names: names.match(/(?<=`)[^`, ]+(?=`)/g),
  scope
}))
const getNames = (selectedRows) => new Set(selectedRows.flatMap(({ names }) => names))

t.test('the manual lists every patch in the source, and no other', async (t) => {
  t.strictSame(getNames(rows), new Set(PATCH_NAMES))
  const sources = globSync([join(ROOT, 'lib/testing/*.ts'), join(ROOT, 'lib/strict.ts')])
    .filter((file) => basename(file) !== 'patches.ts')
    .map((file) => readFileSync(file, 'utf8'))
    .join('\n')
  t.notMatch(sources, /\bpatchMethod\b/, 'all patches go through patches.ts')
  const applied = [...sources.matchAll(/applyPatch\(\s*'(.*?)'|patch(AtomicsWait)\(/g)]
  t.strictSame(new Set(applied.map(([, name = 'Atomics.wait']) => name)), new Set(PATCH_NAMES))
})

t.test('importing strict replaces exactly the built-ins that the manual lists', async (t) => {
  const { stdout } = await runNode([join(FIXTURES, 'testing/list-patches.js')])
  t.strictSame(new Set(JSON.parse(stdout)), getNames(rows.filter(({ scope }) => scope.startsWith('import'))))
})
