const t = require('tap')
const { requireInternal, resolveInternal } = require('../support/package')
const { runNode } = require('../support/run')
const { parsePoolSize } = requireInternal('instrumentation/thread-pool-size')

t.same(
  [undefined, '16', '8 threads', '', '0', 'many', '5000', '-1'].map(parsePoolSize),
  [4, 16, 8, 1, 1, 1, 1024, 1024]
)

t.test('a setting counts only before the first job', { skip: process.platform !== 'linux' }, async (t) => {
  const script = `process.env.UV_THREADPOOL_SIZE = 7
    fs.stat('.', () => {})
    process.env.UV_THREADPOOL_SIZE = 9
    console.log(require(process.argv[1]).readPoolSize())`
  t.equal((await runNode(['-e', script, resolveInternal('instrumentation/thread-pool-size')])).stdout, '7\n')
})
