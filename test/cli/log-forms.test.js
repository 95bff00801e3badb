const { gzipSync, constants } = require('node:zlib')
const pino = require('pino')
const t = require('tap')
const {
  START,
  createAlert,
  createRequest,
  createFinding,
  formatLine,
  formatLog,
  createRepeats
} = require('../../fixtures/logs/records')
const { readReport } = require('./aggregate')
const { getReport, runCli } = require('./run')

const ENTRIES = [
  createFinding(),
  createFinding({ fingerprint: 'café', request: createRequest('/café/{id}') }),
  createRepeats(),
  createAlert()
]
const CLEAN = formatLog(ENTRIES)

const mapLines = (change) => CLEAN.replace(/.+/g, change)

function logWithPino(options) {
  const lines = []
  const logger = pino(
    { base: { pid: 7, hostname: 'api-1' }, timestamp: () => `,"time":${START}`, ...options },
    { write: (text) => lines.push(text) }
  )
  for (const entry of ENTRIES) logger.warn(entry, 'stall')
  return lines.join('')
}

const FORMS = {
  'a BOM': `\ufeff${CLEAN}`,
  CRLF: CLEAN.replaceAll('\n', '\r\n'),
  'CR alone': CLEAN.replaceAll('\n', '\r'),
  'no last newline': CLEAN.trimEnd(),
  'other lines': mapLines(
    (text) => `> fastify-loopwatch {\n\n${formatLine({ reqId: 'loopwatch' })}\n[1]\nnull\n${text}`
  ),
  "the app's own loopwatch options": CLEAN + formatLog([{ config: { loopwatch: { thresholdMs: 5 } } }]),
  'bytes that are not text': Buffer.concat([Buffer.from([0, 0xff, 0xfe, 10]), Buffer.from(CLEAN)]),
  'a docker compose prefix': mapLines((text) => `\x1b[36mloopwatch-api-1  | \x1b[0m${text}`),
  'a kubectl prefix': mapLines((text) => `[pod/api-6d4/api] 2027-01-14T09:00:00.123456789Z ${text}`),
  'a prefix with braces': mapLines((text) => `2027-01-14T09:00:00Z {app="api"} ${text}`),
  "Docker's json-file": mapLines((text) => JSON.stringify({ log: `${text}\n`, stream: 'stdout' })),
  "journalctl's JSON": mapLines((text) => JSON.stringify({ _PID: '7', MESSAGE: text })),
  'a record stored as text': formatLog(
    ENTRIES.map((entry) =>
      Object.fromEntries(Object.entries(entry).map(([key, record]) => [key, JSON.stringify(record)]))
    )
  ),
  'a truncated line before a restart': `{"level":30,"req":{"url":"/a${CLEAN}`,
  'a custom message key, level and time': logWithPino({
    messageKey: 'message',
    timestamp: () => `,"time":"${new Date(START).toISOString()}"`,
    formatters: { level: (severity) => ({ severity }) }
  }),
  "pino's nestedKey": logWithPino({ nestedKey: 'payload' }),
  gzip: gzipSync(CLEAN),
  'gzip files joined': Buffer.concat([gzipSync(CLEAN.slice(0, 100)), gzipSync(CLEAN.slice(100))])
}

t.test('a log gives the same report in every form', async (t) => {
  const expected = await readReport(CLEAN)
  t.has(expected, { findings: 12, stalledMs: 1100, processes: 1 })
  t.same(expected.warnings, [])
  for (const [name, input] of Object.entries(FORMS)) t.strictSame(await readReport(input), expected, name)
})

t.test('files, gzipped or not, and standard input add up', async (t) => {
  const formatProcessLog = (pid) => formatLog([{ ...createFinding(), pid }]).trimEnd()
  const cwd = t.testdir({ 'a.log': formatProcessLog(1), 'b.log.1': gzipSync(formatProcessLog(2)), 'empty.log': '' })
  const files = ['a.log', 'b.log.1', 'empty.log', '-', 'a.log']
  const { stdout } = await runCli(['report', '--json', ...files], { cwd, input: formatProcessLog(3) })
  t.has(JSON.parse(stdout), { findings: 3, processes: 3 })
})

t.test('what cannot be read is skipped, counted and located', async (t) => {
  const cases = [
    [
      formatLine(createFinding()).slice(0, -90),
      /^Skipped 1 damaged record at line 5 of standard input: its JSON is cut short/
    ],
    [
      formatLog([createFinding({ durationMs: '9' }), createFinding({ time: 1e300 })]),
      /2 damaged records, the first .* expected a number .* in "durationMs"/
    ],
    [formatLog([createFinding({ stack: [{ file: 'a.js' }] })]), /expected text in "stack"/],
    [
      formatLog([createFinding({ version: 2 })]),
      /1 newer record .* format 2 is newer than format 1.* upgrade fastify-loopwatch/
    ],
    ['x'.repeat(3 * 2 ** 20), /^Skipped 1 oversized line at line 5 .* over 1 MiB/],
    [`${'{'.repeat(900_000)}"loopwatch":{}`, /1 damaged record/]
  ]
  for (const [tail, warning] of cases) {
    const { findings, warnings } = await getReport(CLEAN + tail)
    t.match({ findings, warnings, count: warnings.length }, { findings: 12, warnings: [warning], count: 1 })
  }
})

t.test('a gzip file that is still being written gives all it has', async (t) => {
  const unfinished = gzipSync(CLEAN.repeat(2000), { finishFlush: constants.Z_SYNC_FLUSH })
  t.match(await getReport(unfinished), { findings: 24_000, warnings: [/gzip data of standard input ends early/] })
})

t.test('input with no finding says why that may be', async (t) => {
  const runReport = (input) => runCli(['report'], { input })
  t.match(await runReport(''), { code: 0, stdout: 'No findings.', stderr: 'The input is empty.' })
  t.match(await runReport(formatLog([{}, {}])), {
    code: 0,
    stdout: 'No findings.',
    stderr: /in 2 lines.*not registered/
  })
  t.match(await runReport(Buffer.from(CLEAN, 'utf16le')), { stdout: 'No findings.', stderr: /UTF-16/ })
})

t.test('findings of which none can be read are an error', async (t) => {
  const cases = [
    ['[09:00:00.000] WARN (7): stall\n    loopwatch: {\n      "version": 1\n    }\n', /line 2 .* pretty-printed/],
    ['    \x1b[35mloopwatch\x1b[39m: {\r\n', /pretty-printed/],
    [formatLog([createFinding({ version: 2 })]), /upgrade fastify-loopwatch/],
    [formatLog([createFinding({ kind: 7 })]), /expected one of block.* in "kind"/]
  ]
  for (const [input, stderr] of cases) t.match(await runCli(['report'], { input }), { code: 1, stdout: /^$/, stderr })
})

t.test('a file that cannot be read is named, with the cause', async (t) => {
  const cwd = t.testdir({ logs: {}, 'bad.gz': gzipSync(CLEAN).fill(0xff, 10, 40) })
  const cases = {
    'gone.log': 'Cannot read gone.log: no such file or directory.',
    logs: 'Cannot read logs: it is a directory',
    'bad.gz': 'Cannot read bad.gz: its gzip data is damaged'
  }
  for (const [path, stderr] of Object.entries(cases))
    t.match(await runCli(['report', path], { cwd }), { code: 1, stderr })
})
