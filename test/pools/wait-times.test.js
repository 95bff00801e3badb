const { setTimeout: sleep } = require('node:timers/promises')
const { createPool } = require('generic-pool')
const t = require('tap')
const { spin } = require('../../fixtures/spin')
const { createWatchedApp } = require('./watched-app')
const { hasRoute } = require('../support/blocks')

t.test('a pool wait that has ended keeps its true time after a block', async (t) => {
  const pool = createPool({ create: async () => ({}), destroy: async () => {} }, { max: 1 })
  const routes = { '/use': () => pool.use(() => sleep(250)), '/block': () => void spin(500) }
  const app = await createWatchedApp(t, pool, { waitMs: 50 }, routes)
  const startTime = Date.now()
  await Promise.all([app.get('/use'), app.get('/use')])
  const endTime = Date.now()
  await app.get('/block')
  await app.waitForFinding('block', hasRoute('/block'))
  await app.waitForFinding('pool-starvation')
  await app.app.close()
  const waits = app.getFindings('pool-starvation')
  t.ok(waits.length > 0)
  for (const { time, durationMs } of waits)
    t.ok(time >= startTime - 5 && time + durationMs <= endTime, 'at its true time', {
      time,
      durationMs,
      startTime,
      endTime
    })
})

t.test('under inject(), work after the reply has that phase', async (t) => {
  const app = await createWatchedApp(t, undefined, undefined, { '/later': () => void setTimeout(() => spin(80), 20) })
  await app.get('/later')
  t.equal((await app.waitForFinding('block', hasRoute('/later'))).request.phase, 'after-reply')
})
