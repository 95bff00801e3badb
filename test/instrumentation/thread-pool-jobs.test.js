const { createHook } = require('node:async_hooks')
const crypto = require('node:crypto')
const dns = require('node:dns/promises')
const { once } = require('node:events')
const fs = require('node:fs')
const { promisify } = require('node:util')
const zlib = require('node:zlib')
const t = require('tap')
const { waitUntil } = require('../support/app')
const { requireInternal } = require('../support/package')
const { PoolJobs } = requireInternal('instrumentation/thread-pool-jobs')

/** Feeds a `PoolJobs` from real async resources until the test ends. */
function trackJobs(t) {
  const jobs = new PoolJobs(() => {})
  const hook = createHook({
    trackPromises: false,
    init: (id, type, _trigger, resource) =>
      /^(TickObject|Timeout|Immediate)$/.test(type) || jobs.created(id, type, resource),
    before: (id) => jobs.calledBack(id)
  }).enable()
  t.teardown(() => hook.disable())
  return { jobs, getKinds: () => jobs.getPending().map(({ kind }) => kind) }
}

t.test('a job is pending from its submission until its callback', async (t) => {
  const { getKinds } = trackJobs(t)
  for (const [kind, submit] of [
    ['fs', () => promisify(fs.stat)(__filename)],
    ['fs', () => promisify(fs.readFile)(__filename)],
    ['fs', () => fs.promises.stat(__filename)],
    ['crypto', () => promisify(crypto.pbkdf2)('a', 'b', 1, 8, 'sha256')],
    ['crypto', () => crypto.subtle.digest('SHA-256', Buffer.alloc(1))],
    ['zlib', () => promisify(zlib.gzip)('text')],
    ['dns', () => dns.lookup('localhost')]
  ]) {
    const completion = submit()
    const pendingKinds = getKinds()
    await completion
    t.strictSame([pendingKinds, getKinds()], [[kind], []], String(submit))
  }
})

t.test('a resource with no job behind it is not pending', async (t) => {
  const { getKinds } = trackJobs(t)
  const assertNoJobs = (name) => t.strictSame(getKinds(), [], name)
  await (await fs.openAsBlob(__filename)).text()
  assertNoJobs('a finished read of a Blob')
  zlib.gzipSync(crypto.pbkdf2Sync('a', 'b', 1, 8, 'sha256'))
  assertNoJobs('sync calls')

  const failedStream = zlib.createGunzip().end('not gzip')
  await once(failedStream, 'error')
  assertNoJobs('a zlib stream that failed')

  const pausedStream = zlib.createGunzip().end(zlib.gzipSync(Buffer.alloc(1e6)))
  await waitUntil(() => pausedStream.readableLength >= pausedStream.readableHighWaterMark)
  assertNoJobs('a zlib stream under backpressure')
  pausedStream.read()
  t.strictSame(getKinds(), ['zlib'], 'until it is read')
  pausedStream.destroy()
})

t.test('a request that threw before its submission times out, and a promise job does not', async (t) => {
  const { jobs, getKinds } = trackJobs(t)
  t.throws(() => fs.close(-1, () => {}))
  const completion = fs.promises.stat(__filename)
  jobs.markSeen(0, false)
  jobs.deleteTimedOut(1000)
  t.strictSame(getKinds(), ['fs', 'fs'])
  jobs.deleteTimedOut(1001)
  t.strictSame(getKinds(), ['fs'])
  await completion
  t.strictSame(getKinds(), [])
})
