const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const { assertNoBlocking } = require('fastify-loopwatch/testing')

function createApp(t, routes, options) {
  const app = Fastify({ logger: { level: 'silent' } }).register(loopwatch, options)
  t.teardown(() => app.close())
  for (const [url, handler] of Object.entries(routes)) app.get(url, async (...args) => (await handler(...args)) ?? 'ok')
  return app
}

const getRejection = (promise) =>
  promise.then(
    () => undefined,
    (error) => error
  )
const guardRequest = (app, url, options) => getRejection(assertNoBlocking(app, () => app.inject(url), options))
const summarizeFindings = (error) =>
  (error?.findings ?? (error ? [error] : [])).map((finding) => `${finding.kind} ${finding.request?.route}`)

module.exports = { guardRequest, createApp, getRejection, summarizeFindings }
