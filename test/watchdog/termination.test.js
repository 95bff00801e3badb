const t = require('tap')
const { runSide } = require('../support/sides')

/** A capture that is never served takes 5 s. */
const PROMPT_MS = 4000

t.test('a handler of uncaught errors that throws', async (t) => {
  const [bare, plugin] = [await runSide('bare', ['rethrow.js']), await runSide('plugin', ['rethrow.js'])]
  t.equal(plugin.code, bare.code)
  t.ok(plugin.endTime - plugin.printed[0] < PROMPT_MS)
})

// In a native call, a capture is sure to be pending.
for (const state of ['native', 'blocked']) {
  t.test(`terminating a worker: ${state}`, async (t) => {
    const { code, printed, stderr } = await runSide('plugin', ['worker-end.js', 'terminate', state, '2'])
    t.match({ code, printed }, { code: 0, printed: { length: 2 } }, 'both end', { stderr })
    t.ok(Math.max(...printed) < PROMPT_MS, `${printed} ms`)
  })
}

t.test('the main thread exits while a worker blocks', async (t) => {
  const { code, printed, endTime } = await runSide('plugin', ['worker-end.js', 'exit', 'native'])
  t.equal(code, 0)
  t.ok(endTime - printed[0] < PROMPT_MS)
})
