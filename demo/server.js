// node server.js blocking-app|fixed-app|busy-app [protect]

const { setTimeout: sleep } = require('node:timers/promises')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')

async function main(appName, mode) {
  const app = Fastify({ logger: { level: 'warn' }, forceCloseConnections: true })
  // Summaries are logged at `info`, once a minute and on close.
  await app.register(loopwatch, { logLevel: 'info', protect: mode === 'protect' })
  await app.register(require(`./${appName}`))
  app.get('/products/:id', async ({ params }) => sleep(10, { id: params.id }))
  process.send(await app.listen({ port: 0, host: '127.0.0.1' }))
  process.on('disconnect', () => app.close())
}

main(...process.argv.slice(2))
