const { subscribe, unsubscribe } = require('node:diagnostics_channel')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const { waitUntil } = require('../support/app')

const repeatConcurrently = (count, callback) => Promise.all(Array.from({ length: count }, callback))

/**
 * An app in this process that collects its findings and logs. `routes` maps URLs to handlers. Without `pool`, only the
 * automatic pools are watched. `getCounts()` reads the first pool of the snapshot.
 */
async function createWatchedApp(t, pool, options, routes = {}) {
  const [findings, logs] = [[], []]
  const app = Fastify({ logger: { level: 'warn', stream: { write: (line) => logs.push(JSON.parse(line)) } } })
  await app.register(loopwatch, { onFinding: (finding) => findings.push(finding) })
  t.teardown(() => app.close())
  if (pool !== undefined) app.loopwatch.watchPool(pool, options)
  for (const [url, handler] of Object.entries(routes)) app.get(url, async (request) => (await handler(request)) ?? {})
  await app.ready()
  const getFindings = (kind) => findings.filter((finding) => finding.kind === kind)
  const getCounts = () => app.loopwatch.snapshot().pools[0]
  return {
    app,
    logs,
    getFindings,
    getCounts,
    getPoolFindings: () => findings.filter((finding) => finding.pool !== undefined),
    get: async (url) => app.inject(url),
    waitForCounts: (used, waiting) =>
      waitUntil(
        () => getCounts()?.used === used && getCounts().waiting === waiting && getCounts(),
        () => `used ${used} and waiting ${waiting} in ${JSON.stringify(getCounts())}`
      ),
    waitForFinding: (kind, predicate = () => true) =>
      waitUntil(
        () => getFindings(kind).find(predicate),
        () => `a ${kind} among ${JSON.stringify(findings, null, 1)}`
      )
  }
}

/** Returns the array that collects the findings of the diagnostics channel, which all apps share. */
function subscribeToFindings(t) {
  const findings = []
  const collect = (finding) => findings.push(finding)
  subscribe('fastify-loopwatch:finding', collect)
  t.teardown(() => unsubscribe('fastify-loopwatch:finding', collect))
  return findings
}

module.exports = { createWatchedApp, repeatConcurrently, subscribeToFindings }
