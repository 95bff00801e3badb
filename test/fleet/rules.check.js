const { join } = require('node:path')
const t = require('tap')
const { run } = require('../support/run')

for (const args of [
  ['check', 'rules', '--lint-fatal', join(__dirname, '../../fleet/prometheus-rules.yml')],
  ['test', 'rules', join(__dirname, 'rules.yml')]
]) {
  t.test(`promtool ${args[0]} rules`, async (t) => {
    const { code, stdout, stderr } = await run('promtool', args)
    t.equal(code, 0, 'it passes', { stdout, stderr })
    t.notMatch(stdout + stderr, 'WARNING')
  })
}
