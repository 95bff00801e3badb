const { writeFileSync } = require('node:fs')
const { join } = require('node:path')
const { buildSync } = require('esbuild')
const t = require('tap')
const { runNode } = require('../support/run')

const SOURCE = `globalThis.padding = () => require('graphql')
const app = require('fastify')()
function checkMaintenance() {
  return require('node:fs').existsSync('maintenance.flag')
}
function crunch() {
  for (const end = Date.now() + 150; Date.now() < end; ) Math.sqrt(Math.random())
}
async function main() {
  // Node parses a map on this thread when it first constructs a SourceMap, whose entries are then looked up here.
  const { SourceMap } = require('node:module')
  const { findEntry } = SourceMap.prototype
  let lookupCount = 0
  SourceMap.prototype.findEntry = function (...args) {
    lookupCount++
    return findEntry.apply(this, args)
  }
  const origins = {}
  await app.register(require('fastify-loopwatch'), { onFinding: ({ kind, origin, request }) => request && (origins[kind] = origin) })
  app.get('/', async () => [checkMaintenance(), crunch()])
  while (origins.block?.function !== 'crunch') await app.inject('/').then(() => require('node:timers/promises').setTimeout(100))
  await app.close()
  console.log(JSON.stringify({ origins, lookupCount }))
}
main()`

t.test("a bundle's source map is applied, but never parsed on the loop", async (t) => {
  const directory = t.testdir({ 'package.json': '{}' })
  const [source, outfile] = [join(directory, 'app.js'), join(directory, 'bundle.js')]
  writeFileSync(source, SOURCE)
  buildSync({
    entryPoints: [source],
    outfile,
    bundle: true,
    platform: 'node',
    sourcemap: true,
    external: ['fastify-loopwatch'],
    logLevel: 'error'
  })
  const { stdout, stderr } = await runNode(['--enable-source-maps', outfile])
  const origins = {
    'sync-io': { function: 'checkMaintenance', file: source, line: 4 },
    block: { file: source, line: 7 }
  }
  t.has(JSON.parse(stdout), { origins, lookupCount: 0 }, 'origins', { stderr })
})
