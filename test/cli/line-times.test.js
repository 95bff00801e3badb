const { writeFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const {
  START,
  createAlert,
  createFinding,
  createRepeats,
  createRouteRow,
  createSummary,
  formatLog
} = require('../../fixtures/logs/records')
const { requireInternal } = require('../support/package')
const { fc, assertProperty } = require('../support/property')
const { aggregate } = require('./aggregate')
const { getReport, runCli } = require('./run')

const { readLogs } = requireInternal('cli/report/input/read-logs')
const { parseTimestamp } = requireInternal('cli/timestamp')

const END = START + 600_000
const toIso = (time) => new Date(time).toISOString()
const LINE = { level: 30, pid: 7, hostname: 'api-1', msg: 'request completed' }

const FORMS = {
  "the wrapper's timestamp": (time) => ({ insertId: 'a', jsonPayload: LINE, timestamp: toIso(time) }),
  "the wrapper's timestamp and severity": (time) => ({
    severity: 'INFO',
    jsonPayload: { msg: 'a' },
    timestamp: toIso(time)
  }),
  'a wrapper around text': (time) => ({ timestamp: time, message: JSON.stringify(LINE) }),
  'a wrapper whose timestamp is that of ingestion': (time) => ({
    severity: 'INFO',
    timestamp: END * 2,
    jsonPayload: { ...LINE, time }
  }),
  '@timestamp': (time) => ({ 'log.level': 'info', '@timestamp': toIso(time), message: 'a' }),
  'time after other keys': (time) => ({ ...LINE, req: { url: '/' }, time }),
  'time first': (time) => ({ time, ...LINE }),
  'epoch seconds': (time) => ({ level: 30, time: time / 1000 }),
  'epoch nanoseconds as text': (time) => ({ level: 30, time: `${time}000000` }),
  'a zone offset': (time) => ({ level: 30, time: toIso(time + 3_600_000).replace('Z', '+01:00') }),
  'a protobuf timestamp': (time) => ({ severity: 'INFO', timestamp: { seconds: time / 1000, nanos: 0 } }),
  journald: (time) => ({ __REALTIME_TIMESTAMP: `${time}000`, MESSAGE: JSON.stringify(LINE) }),
  "times in the app's data": (time) => ({ ...LINE, time, booking: { level: 2, time: END * 2, timestamp: 1e12 } })
}
const formatForm = (createLine) => [START, END].map((time) => `${JSON.stringify(createLine(time))}\n`).join('')

t.test("a log's period is found wherever its lines have their time", async (t) => {
  const path = join(t.testdir(), 'app.log')
  for (const [name, createLine] of Object.entries(FORMS)) {
    writeFileSync(path, formatForm(createLine))
    t.strictSame((await readLogs([path], {}, { includeLineTimes: true })).covered, { from: START, to: END }, name)
  }
})

t.test('--fail-on passes a clean log with such times, and names the keys if there is none', async (t) => {
  const cwd = t.testdir({ 'before.log': formatLog([createFinding()]) })
  const runComparison = (input) => runCli(['report', '--against', 'before.log', '--fail-on', 'worse'], { cwd, input })
  t.match(await runComparison(formatForm(FORMS["the wrapper's timestamp"])), { code: 0 })
  t.match(await runComparison(formatForm(() => LINE)), { code: 1, stderr: /"time", "timestamp" or "@timestamp"/ })
})

t.test("a record's own times may be in any unit, and are never read as 1970", async (t) => {
  const entries = [createFinding(), createRepeats(), createAlert(), createSummary([createRouteRow('/a', 5, 2)])]
  const convertTimes = (convert) =>
    formatLog(entries)
      .trimEnd()
      .split('\n')
      .map((line) => line.replace(/\b1\d{12}\b/g, (time) => JSON.stringify(convert(Number(time)))))
  for (const convert of [(time) => time / 1000, (time) => time * 1000, toIso]) {
    t.strictSame(aggregate(convertTimes(convert)), aggregate(entries))
  }
  const { findings, warnings } = await getReport([createFinding(), createFinding({ time: 5000 })])
  t.match([findings, warnings], [1, [/line 2 .*expected an epoch time after 2001.* in "time"/]])
})

t.test('parseTimestamp', async (t) => {
  const seconds = fc.integer({ min: 1e9, max: 1e10 - 1 })
  assertProperty(t, 'every unit gives the same time', seconds, fc.constantFrom(1, 1e3, 1e6, 1e9), (value, factor) => {
    return Math.abs(parseTimestamp(value * factor) - value * 1000) < 0.01
  })
  for (const value of ['2027-01-14T09:00:00', '14/01/2027', '', 0, -START, null, true, [START], {}]) {
    t.equal(parseTimestamp(value), undefined, JSON.stringify(value))
  }
})
