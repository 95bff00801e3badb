const { readFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { readSnapshot } = requireInternal('cli/readers')
const { renderDashboard } = requireInternal('cli/top/dashboard')
const { START, formatLog } = require('../../fixtures/logs/records')
const snapshot = require('../../fixtures/logs/snapshot')
const { getReport, runCli } = require('./run')

const counts = { held: 1, rejected: 0, abandoned: 0, waitedMs: 0, waiting: 1, longestWaitMs: 0 }
const started = { version: 1, state: 'started', time: START, since: START, method: 'GET', route: '/export', ...counts }
const ended = { ...started, state: 'ended', time: START + 8000, held: 40, rejected: 7, longestWaitMs: 2500 }
const createEntry = (loopwatchPacing, pid = 1) => ({ level: 40, time: loopwatchPacing.time, pid, loopwatchPacing })

t.test('the report joins the two lines of an episode, in either order', async (t) => {
  const entries = [
    createEntry(started),
    createEntry(ended),
    createEntry({ ...started, dryRun: true, since: START + 1 }, 2)
  ]
  const { pacing } = await getReport(entries)
  t.same(pacing, [
    {
      method: 'GET',
      route: '/export',
      since: START,
      end: { time: START + 8000, held: 40, rejected: 7, abandoned: 0, longestWaitMs: 2500 },
      hostname: 'api-1',
      pid: 1
    },
    { method: 'GET', route: '/export', since: START + 1, dryRun: true, hostname: 'api-1', pid: 2 }
  ])
  t.same((await getReport(entries.toReversed())).pacing, pacing)
  t.same((await getReport(entries, '--route', '/other')).pacing, [])
  const page = join(t.testdir(), 'page.html')
  const { stdout } = await runCli(['report', '--html', page], { input: formatLog(entries) })
  t.match(stdout, /GET \/export +8 s +40 held for up to 2\.5 s, 7 rejected/)
  t.match(stdout, /GET \/export \(dry run\) +not ended/)
  t.match(readFileSync(page, 'utf8'), '"rejected":7')
})

t.test('a log that pino-pretty has cut down to digests is not taken for a healthy one', async (t) => {
  const { stderr } = await runCli(['report'], {
    input: '[12:00:00] WARN: Pacing GET /a\n    [loopwatch pacing started]\n'
  })
  t.match(stderr, 'pino-pretty')
})

t.test('top shows who is paced, and reads a server that has no pacing', async (t) => {
  const lines = renderDashboard({ address: '', snapshot: readSnapshot(snapshot({ pacing: [ended] })) }, 50)
  t.match(JSON.stringify(lines), /Pacing.*GET \/export.*1 waiting, 40 held for up to 2\.5 s, 7 rejected/)
  t.same(readSnapshot(snapshot({ pacing: undefined })).pacing, [])
})
