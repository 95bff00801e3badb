const { gzipSync } = require('node:zlib')
const pino = require('pino')
const t = require('tap')
const EXPORTS = require('../../fixtures/logs/exports')
const { createFinding, formatLine, formatLog } = require('../../fixtures/logs/records')
const { readReport } = require('./aggregate')
const { RELEASED_LOG, runCli } = require('./run')

const LINES = RELEASED_LOG.trimEnd().split('\n')
const toCloudWatch = EXPORTS['aws logs filter-log-events']

t.test('every export of a log gives the report of the log itself', async (t) => {
  const expected = await readReport(RELEASED_LOG)
  t.has(expected, { findings: 14, processes: 1 })
  t.same(expected.warnings, [])
  for (const [name, wrap] of Object.entries(EXPORTS)) t.strictSame(await readReport(wrap(LINES)), expected, name)
  t.strictSame(await readReport(gzipSync(toCloudWatch(LINES))), expected, 'gzipped')
})

t.test('an export may be one line of any length', async (t) => {
  const lines = Array.from({ length: 30_000 }, () => formatLine(createFinding()))
  for (const input of [EXPORTS['the same on one line'](lines), JSON.stringify(lines), lines.join('')]) {
    const report = await readReport(`${input}\n${formatLine(createFinding())}`)
    t.strictSame([report.findings, report.warnings], [30_001, []])
  }
})

t.test('an export that is cut short gives all that is whole, and says so', async (t) => {
  const lines = [1, 2, 3].map((n) => formatLine(createFinding({ durationMs: n })))
  for (const name of ['gcloud logging read', 'jq .', 'CSV', 'CSV with pretty JSON', 'aws logs filter-log-events']) {
    const whole = EXPORTS[name](lines)
    const cut = whole.slice(0, whole.lastIndexOf('fingerprint'))
    for (const [tail, findings] of [
      ['', 2],
      [`\n${formatLog([createFinding()])}`, 3]
    ]) {
      const report = await readReport(cut + tail)
      t.match(
        [report.findings, report.warnings.join()],
        [findings, /^Skipped 1 damaged record at line \d+ of \S+ [^.]*\.$/],
        name
      )
    }
  }
})

t.test('a line that only seems to open JSON or a cell hides nothing', async (t) => {
  const junk = ['{', '[', '{"a":[', '{"level":30,"req":{', '[INFO] a,', 'said,"{', '{\n  a: 1,\n}', '['.repeat(5000)]
  const report = await readReport(
    junk.map((text) => `${text}\n${formatLog([createFinding(), createFinding()])}`).join('')
  )
  t.strictSame([report.findings, report.warnings], [2 * junk.length, []])
})

t.test('an entry past the limit is refused, and the next line is read', async (t) => {
  for (const huge of [`["${'x'.repeat(9 * 2 ** 20)}"]`, `{"loopwatch":[${'{},'.repeat(2 ** 20)}{}]}`]) {
    t.match(await readReport(`${huge}\n${formatLine(createFinding())}`), {
      findings: 1,
      warnings: [/1 oversized line at line 1/]
    })
  }
})

t.test("what pino's redact hides is left out, and the rest counts", async (t) => {
  const getRedactedReport = (redact) => {
    const lines = []
    const logger = pino({ redact }, { write: (text) => lines.push(text) })
    for (const { loopwatch, loopwatchRepeats } of LINES.map((text) => JSON.parse(text))) {
      logger.warn({ loopwatch, loopwatchRepeats })
    }
    return readReport(lines.join(''))
  }
  const getTotals = ({ problems, warnings }) => [warnings, problems.map(({ count, totalMs }) => [count, totalMs])]
  const expected = getTotals(await readReport(RELEASED_LOG))
  const noStacks = await getRedactedReport(['*.stack', '*.hotspots[*].stack', '*.pool', '*.routes'])
  t.strictSame(getTotals(noStacks), expected)
  t.equal(noStacks.problems[0].stack, undefined)
  t.strictSame(getTotals(await getRedactedReport({ paths: ['*.request.id', '*.hotspots'], remove: true })), expected)
  t.match((await getRedactedReport(['*.request'])).problems[0], { subject: /^\[Redacted\]/, count: 3 })
})

t.test('an export that has lost the findings says how to get them', async (t) => {
  const entries = LINES.map((text) => ({ _PID: '7', MESSAGE: text.length > 4096 ? null : text }))
  const emptied = entries.filter(({ MESSAGE }) => MESSAGE === null)
  const formatJournal = (list) => list.map((entry) => JSON.stringify(entry)).join('\n')
  t.match((await readReport(formatJournal(entries))).warnings, [
    new RegExp(`^Skipped ${emptied.length} journal entries.*--all`)
  ])
  const cases = [
    [formatJournal([...Array(30_000).fill({ MESSAGE: 'x'.repeat(50) }), emptied[0]]), /line 30001 .*--all/],
    [formatJournal(emptied), /No findings could be read.*4,096 bytes.*--all/],
    [JSON.stringify(emptied[0], null, '\t').replaceAll('":', '" :'), /--all/],
    ['jsonPayload.loopwatch.kind,jsonPayload.loopwatch.durationMs\nblock,90\n', /split into columns/],
    [JSON.stringify([{ loopwatch_fingerprint: 'a' }], null, 2), /split into columns/]
  ]
  for (const [input, stderr] of cases) t.match(await runCli(['report'], { input }), { code: 1, stdout: /^$/, stderr })
})
