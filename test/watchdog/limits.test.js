const t = require('tap')
const { startApp, waitUntil } = require('../support/app')

const linuxOnly = { skip: process.platform !== 'linux' && 'needs prlimit' }

t.test('a block does not abort a process that cannot start another thread', linuxOnly, async (t) => {
  // The limit does not apply to root.
  const app = await startApp(t, 'stalls/limits.js', { user: process.getuid() === 0 ? { uid: 54321, gid: 54321 } : {} })
  await app.waitForSampler()
  await app.get('/no-more-threads')
  await app.get('/spin/100')
  t.match(await app.next('block', ({ request }) => request?.route === '/spin/:ms'), { cause: 'cpu', stack: undefined })
  t.equal(await app.close(), 0)
})

t.test('a hang is logged while no file descriptor is left, and afterwards', linuxOnly, async (t) => {
  const app = await startApp(t, 'stalls/limits.js', { options: { hangMs: 200 } })
  await app.waitForSampler()
  for (const route of ['/spin-without-descriptors/:ms', '/spin/:ms']) {
    await app.get(route.replace(':ms', '500'))
    const findHang = () =>
      app.logs().find(({ loopwatch }) => loopwatch?.kind === 'hang' && loopwatch.request?.route === route)
    t.match(await waitUntil(findHang), { msg: /so far/ }, route)
  }
  t.notMatch(app.stderr, 'thread ended')
})
