// Database drivers that parse large replies, against real servers: .ci/databases runs this.

const t = require('tap')
const { startApp } = require('../../support/app')
const { isWork, runBesideTraffic } = require('../../support/blocks')

async function provokeBlock(t, name, url, predicate) {
  const app = await startApp(t, `stalls/reports/${name}.js`)
  for (const first of ['/seed', '/status']) await app.get(first)
  await app.waitForSampler()
  app.clearFindings()
  t.equal((await runBesideTraffic(app, '/innocent/1', () => app.get(url))).status, 200)
  return app.next('block', (block) => isWork(block) && predicate(block))
}

for (const [name, url, library] of [
  ['ioredis-big-reply', '/scores', 'ioredis'],
  ['postgresjs-big-row', '/users', 'postgres'],
  ['sequelize-hydration', '/orders', 'sequelize']
]) {
  t.test(name, async (t) => {
    const { request } = await provokeBlock(t, name, url, (block) => block.library?.package === library || block.origin)
    t.strictSame([request?.route, request?.uncertain], [url, undefined])
  })
}

t.test("the callback of an unwatched pool's connect() runs in the context of the previous holder", async (t) => {
  const app = await startApp(t, 'stalls/reports/pg-connect-callback-unwatched.js')
  await app.waitForSampler()
  const holder = app.get('/hold')
  await app.get('/imports/7')
  await holder
  const block = await app.next('block', ({ origin }) => origin?.function === 'buildValues')
  t.match(block, { request: { route: '/hold', uncertain: true }, advice: /watchPool/ })
})
