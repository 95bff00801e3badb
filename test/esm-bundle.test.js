const { join } = require('node:path')
const { buildSync } = require('esbuild')
const t = require('tap')
const { FIXTURES } = require('./support/app')
const { runNode } = require('./support/run')

/** esbuild needs this for any CommonJS code in an ESM bundle. It defines neither `__filename` nor `__dirname`. */
const BANNER =
  "import { createRequire as createBundleRequire } from 'node:module'; const require = createBundleRequire(import.meta.url);"

for (const [name, external] of Object.entries({ bundled: [], external: ['fastify-loopwatch'] })) {
  t.test(`an ESM bundle with the package ${name}`, async (t) => {
    const outfile = join(t.testdir({ 'package.json': '{}' }), 'app.mjs')
    const entryPoints = [join(FIXTURES, 'sync-io/esm-app.mjs')]
    const banner = { js: BANNER }
    buildSync({
      entryPoints,
      outfile,
      external,
      banner,
      bundle: true,
      platform: 'node',
      format: 'esm',
      logLevel: 'error'
    })
    for (const enabled of [true, false]) {
      const { code, stdout, stderr, logs } = await runNode([outfile, JSON.stringify({ enabled })])
      t.equal(code, 0, stderr)
      t.same(JSON.parse(stdout), { statusCode: 200, calls: enabled ? ['/read fs.readFileSync'] : [] })
      t.same(
        logs.filter(({ msg }) => msg.startsWith('fastify-loopwatch')),
        [],
        'no part is lost'
      )
    }
  })
}
