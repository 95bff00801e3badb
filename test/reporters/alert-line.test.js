const pino = require('pino')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { formatAlertMessage } = requireInternal('reporters/messages/alert')
const { writeAlert } = requireInternal('reporters/alert-line')

const ALERT = {
  version: 1,
  name: 'blocked',
  state: 'firing',
  time: 0,
  since: 0,
  value: 0.25,
  threshold: 0.1,
  culprits: []
}

function lineFor(alert) {
  let line
  const facts = { ...ALERT, ...alert }
  writeAlert(pino({}, { write: (text) => (line = text) }), { ...facts, message: formatAlertMessage(facts) })
  return line
}

t.test('the message reads well alone', async (t) => {
  const origin = { function: 'render', file: 'report.js', line: 7 }
  const culprits = [
    { method: 'GET', route: '/report', kind: 'block', origin, totalMs: 2100 },
    { kind: 'block', cause: 'gc', totalMs: 400 }
  ]
  t.equal(
    JSON.parse(lineFor({ culprits })).msg,
    'Alert "blocked" is firing: the share of time in blocks stays at 25%, over 10%. Most time went to GET /report in render (report.js:7) (block, 2100 ms); garbage collection (block, 400 ms).'
  )
  t.equal(
    JSON.parse(lineFor({ name: 'lag', state: 'resolved', time: 42_000, value: 2.5, culprits })).msg,
    'Alert "lag" resolved after 42 s: p99 event-loop lag is down to 2.5 ms.'
  )
})

t.test('a line stays under 8 KB whatever the names', async (t) => {
  for (const character of ['x', '語', '\u0001']) {
    const text = character.repeat(20_000)
    const culprit = { method: 'GET', route: text, origin: { function: text, file: text, line: 1 }, totalMs: 1 }
    const culprits = [culprit, culprit, culprit]
    t.ok(Buffer.byteLength(lineFor({ culprits })) < 8192)
    t.equal(culprits.length, 3, 'the alert itself keeps its culprits')
  }
})
