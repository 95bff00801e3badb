const { readFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { runNode } = require('./support/run')

t.test('the demo shows blocks, their fix, a busy loop and pacing', async (t) => {
  const pagePath = join(t.testdir(), 'page.html')
  const { code, stdout, stderr } = await runNode([require.resolve('../demo'), pagePath])
  t.equal(code, 0, stderr)
  t.notMatch(stdout + stderr, 'Skipped', 'the reports read every line')
  const [, blocking, blockingReport, fixed, busy, busyReport, , pacedFlood] = stdout.split(/^== /m)

  t.match(blocking, /GET \/terms .* called fs\.readFileSync in loadTerms/)
  t.match(blocking, /POST \/login .* blocked .* in hashPassword .* crypto\.pbkdf2\(\)/)
  t.match(blocking, /GET \/reports\/:year .* blocked .*sales-report\.js/)
  t.match(blockingReport, 'hashPassword')
  t.match(readFileSync(pagePath, 'utf8'), /^<!doctype html>/i)

  t.match(fixed, /fixed-app\.js[^]*The slowest reply/)
  t.notMatch(fixed, /\(req-.* (blocked|called)/, 'no request of the fixed app has a finding')

  t.match(busy, /GET \/search .*scoreProducts \(.*busy-app\.js:\d+\)/)
  t.match(busyReport, /Loop utilization was .* it was busy/)
  t.match(busyReport, /Routes, by loop time\n[^]*GET \/search\n.*\n.*scoreProducts/)

  t.match(pacedFlood, /- Pacing POST \/login: .* in hashPassword .*\s+- Stopped pacing POST \/login/)
})
