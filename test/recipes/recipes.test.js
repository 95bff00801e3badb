const { join } = require('node:path')
const t = require('tap')
const { FIXTURES } = require('../support/app')
const { readExample } = require('../../fixtures/doc-example')
const { GRAPHQL, createQuery } = require('./graphql')
const { startProgram, startRecipe } = require('./program')

t.jobs = 2

t.test('mercurius', async (t) => {
  const app = startRecipe(t, 'mercurius', GRAPHQL)
  t.same(await app.send('/graphql', createQuery('Feed')), { status: 200, body: '{"data":{"feed":1}}' })
  t.match((await app.waitForBlock(({ operation }) => operation === 'Feed')).msg, /^POST \/graphql "Feed" /)
  await app.send(`/graphql?${new URLSearchParams(createQuery('Search'))}`)
  t.match((await app.waitForBlock(({ operation }) => operation === 'Search')).msg, /^GET \/graphql "Search" /)
})

t.test('tRPC', async (t) => {
  const app = startRecipe(
    t,
    'tRPC',
    `import { initTRPC } from '@trpc/server'
    const trpc = initTRPC.create()
    const slow = trpc.procedure.query(() => (spin(100), 1))
    const router = trpc.router({ orders: { list: slow }, users: { me: slow } })`
  )
  t.same(await app.send('/trpc/orders.list'), { status: 200, body: '{"result":{"data":1}}' })
  t.match(
    (await app.waitForBlock(({ operation }) => operation === 'orders.list')).msg,
    /^GET \/trpc\/:path "orders.list" /
  )
  await app.send('/trpc/orders.list,users.me?batch=1')
  t.ok(await app.waitForBlock(({ operation }) => operation === 'orders.list,users.me'))
})

t.test('a cron task', async (t) => {
  const app = startRecipe(t, 'A cron task', 'function expireCarts() { spin(100) }')
  const { loopwatch } = await app.waitForBlock(({ operation }) => operation === 'expire-carts')
  t.same([loopwatch.request, loopwatch.origin.function], [undefined, 'expireCarts'])
})

t.test('fastify-cli and autoload', async (t) => {
  const cwd = t.testdir({
    'package.json': '{ "type": "module" }',
    'app.js': `import autoload from '@fastify/autoload'
      export default async function (app, options) {
        app.register(autoload, { dir: import.meta.dirname + '/plugins', options })
        app.register(autoload, { dir: import.meta.dirname + '/routes', options })
      }`,
    plugins: { 'loopwatch.js': readExample('recipes.md', 'fastify-cli and autoload') },
    routes: {
      'root.js': `import { spin } from ${JSON.stringify(join(FIXTURES, 'spin.js'))}
        export default async function (app) {
          app.get('/slow', async () => spin(40))
        }`
    }
  })
  const [, ...args] = readExample('recipes.md', 'fastify-cli and autoload', 'sh').trim().split(' ')
  const app = startProgram(t, [require.resolve('fastify-cli/cli.js'), ...args], {
    cwd,
    env: { FASTIFY_PORT: '0', FASTIFY_ADDRESS: '127.0.0.1' }
  })
  await app.send('/slow')
  t.ok(await app.waitForBlock(({ request }) => request?.route === '/slow'), 'at the threshold of autoConfig')
})
