// The server of protect.js: node protect-server.js bare|under-pressure|protect|dry-run [operations]

const { setTimeout: sleep } = require('node:timers/promises')
const Fastify = require('fastify')
const { options, routes } = require('../fixtures/protect/app')
const { serve } = require('./compare')

const [side, extra] = process.argv.slice(2)

async function main() {
  const pacings = []
  const stream = { write: (line) => line.includes('"loopwatchPacing"') && pacings.push(JSON.parse(line)) }
  const app = Fastify({ logger: { level: 'warn', stream } })
  if (side === 'under-pressure') {
    await app.register(require('@fastify/under-pressure'), { maxEventLoopDelay: 100, maxEventLoopUtilization: 0.98 })
  }
  if (side === 'protect' || side === 'dry-run') {
    const protect = { dryRun: side === 'dry-run' }
    await app.register(require('fastify-loopwatch'), { protect, ...(extra === 'operations' && options) })
  } else app.decorate('loopwatch', { run: async (_name, job) => job() })
  app.get('/innocent', async () => ({ ok: true }))
  app.get('/typical', async () => sleep(5, { rows: Array.from({ length: 100 }, (_, id) => ({ id })) }))
  await routes(app)
  await serve(app, () => ({ pacings }))
}

main()
