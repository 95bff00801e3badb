const t = require('tap')
const { assertSameBehavior, getFindings, getDiagnostics } = require('../support/sides')

t.test('a stack overflow, at any depth and in a burst too', async (t) => {
  await assertSameBehavior(t, ['overflow.js'])
})

t.test('a promise can be frozen, printed or interrupted by a vm timeout', async (t) => {
  const handlers = ['frozenPromise', 'deepFreeze', 'deepFreeze', 'printedPromise', 'timeoutInPromise']
  const plugin = await assertSameBehavior(t, ['handler.js', ...handlers])
  t.notMatch(getDiagnostics(plugin).join(), 'failed')
})

t.test('a vm timeout inside a sync call leaves nothing behind', async (t) => {
  const plugin = await assertSameBehavior(t, ['handler.js', 'timeoutInSyncCall'])
  t.strictSame(plugin.printed, ['string 10'])
  const calls = getFindings(plugin, 'sync-io').map(({ call }) => call)
  t.ok(calls.includes('fs.readFileSync'), 'a later call is seen')
})

t.test('symbolic links are still resolved after the plugin writes to stderr', async (t) => {
  const LINK_DIRECTORY = t.testdir({ real: { 'x.js': '' }, link: t.fixture('symlink', 'real') })
  const { printed } = await assertSameBehavior(t, ['handler.js', 'linkAfterLog'], { env: { LINK_DIRECTORY } })
  t.strictSame(printed, ['/real/x.js'])
})
