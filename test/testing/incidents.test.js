const { readdirSync } = require('node:fs')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { assertNoBlocking } = require('fastify-loopwatch/testing')
const t = require('tap')
const { FIXTURES } = require('../support/app')
const { createApp, getRejection, summarizeFindings } = require('./support')

t.setTimeout(300_000)

for (const name of readdirSync(join(FIXTURES, 'incidents')).filter((file) => file.endsWith('.cjs'))) {
  t.test(name, async (t) => {
    const { routes, request, expect } = require(join(FIXTURES, 'incidents', name))
    const app = createApp(t, {})
    routes(app)
    const send = () => app.inject(request).then(() => sleep(50))
    const run = (options) => getRejection(assertNoBlocking(app, send, options))
    const isLoad = expect.causes.includes('module-load')
    if (expect.route === null) return t.strictSame(summarizeFindings(await run()), [])
    const { findings } = await run({ countModuleLoading: isLoad, budgetMs: 25 })
    const finding = findings.find(({ kind }) => kind === 'sync-io') ?? findings[0]
    t.equal(finding.request.route, expect.route)
    t.equal(finding.origin?.function ?? null, expect.fn)
  })
}
