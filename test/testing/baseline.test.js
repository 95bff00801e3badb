const { copyFileSync, readFileSync, writeFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { addEntries, getEntryKey, readEntries } = requireInternal('testing/baseline-file')
const { compareText, Problems } = requireInternal('testing/problems')
const { Annotations } = requireInternal('testing/github')
const { formatReport } = requireInternal('testing/report')
const { fc, assertProperty } = require('../support/property')
const { createProject } = require('./project')

t.setTimeout(300_000)

const NAME = 'loopwatch-baseline.json'
const STRICT = ['--import', 'fastify-loopwatch/strict', 'first.node.js']

t.test('a baseline is written in parallel, and matches in another checkout with moved lines', async (t) => {
  const [original, moved] = [createProject(t), createProject(t)]
  const urls = ['/cpu', '/exists', '/read', '/wait']
  const updates = await Promise.all(
    urls.map((FIRST) => original.run(STRICT, { FIRST, LOOPWATCH_UPDATE_BASELINE: '1' }))
  )
  for (const update of updates) t.match(update, { code: 0, output: '1 problem added to the baseline' })
  t.strictSame(
    readEntries(join(original.directory, NAME)).map(({ route }) => route),
    urls.map((url) => `GET ${url}`)
  )

  copyFileSync(join(original.directory, NAME), join(moved.directory, NAME))
  const app = join(moved.directory, 'src/app.js')
  writeFileSync(app, `\n\n\n${readFileSync(app)}`)
  t.match(await moved.run(STRICT, { FIRST: urls.join(' ') }), { code: 0, output: 'no problems' })

  writeFileSync(app, readFileSync(app, 'utf8').replace('existsSync(__filename)', 'loadSettings()'))
  const { code, output } = await moved.run(STRICT, { FIRST: '/exists /read' })
  t.equal(code, 1)
  t.match(output, /found 1 problem:\s+GET \/exists\s+called fs.readFileSync/)
  t.match(output, /Test: "first"/)
  writeFileSync(app, readFileSync(app, 'utf8').replace('exists: loadSettings()', 'exists: true'))
  t.match(await moved.run(STRICT, { FIRST: '/exists /read' }), {
    code: 0,
    output: /no problems\. Remove from .*: \{"route":"GET \/exists"[^}]*\}\.\n/
  })
  t.match(await moved.run(STRICT, { LOOPWATCH_BASELINE: 'typo.json' }), { code: 1, output: 'it does not exist' })
})

t.test('an invalid file is an error that names the cause, and is never overwritten', async (t) => {
  const file = join(t.testdir(), NAME)
  const serializeBaseline = (entry) => JSON.stringify({ version: 1, entries: [entry] })
  const INVALID_CONTENTS = [
    ['', 'it is empty'],
    ['{"version": 1, "entries": [', 'not valid JSON'],
    ['{\n<<<<<<< HEAD\n', 'merge conflict'],
    ['[]', 'no "version"'],
    ['{"version": 3, "entries": []}', 'it has version 3'],
    [serializeBaseline({ route: 'GET /', kind: 'block', ms: '80' }), 'an "ms" that is not a number above 0'],
    ['{"version": 1}', 'no "entries" array'],
    [serializeBaseline({ kind: 'block' }), 'entry 1 has no "route"'],
    [serializeBaseline({ route: 'GET /', kind: 'block', line: 3 }), 'unknown field "line"'],
    [Buffer.from('\ufeff{}', 'utf16le'), 'not encoded as UTF-8']
  ]
  for (const [content, message] of INVALID_CONTENTS) {
    writeFileSync(file, content)
    t.throws(() => addEntries(file, []), { code: 'LOOPWATCH_ERR_BASELINE', message })
    t.strictSame(readFileSync(file), Buffer.from(content))
  }
  writeFileSync(file, `\ufeff${serializeBaseline({ route: 'GET /', kind: 'block' })}\r\n`)
  t.strictSame(readEntries(file), [{ route: 'GET /', kind: 'block' }], 'with a BOM and CRLF')
})

const text = fc
  .array(fc.constantFrom('a', 'é', '"', '\n', '\r', '::', '##[', '%0A', ',', '\u001b[2J'), { minLength: 1 })
  .map((parts) => parts.join(''))

t.test('updates lose no entry', async (t) => {
  const directory = t.testdir()
  let count = 0
  const entries = fc.array(fc.record({ route: text, kind: fc.constant('sync-io'), file: text }))
  const joinKeys = (list) => [...new Set(list.map(getEntryKey))].sort(compareText).join()
  assertProperty(t, t.name, entries, entries, (first, second) => {
    const file = join(directory, `${count++}.json`)
    for (const batch of [first, second]) addEntries(file, batch)
    return joinKeys(readEntries(file)) === joinKeys([...first, ...second])
  })
})

t.test('user text cannot inject a terminal or GitHub command', async (t) => {
  assertProperty(t, t.name, text, text, text, (route, file, name) => {
    const problems = new Problems()
    const origin = { function: name, file: `/repo/src/${file}`, line: 1 }
    const finding = {
      operation: name,
      kind: 'sync-io',
      call: 'fs.statSync',
      request: { method: 'GET', route },
      origin,
      durationMs: 1,
      advice: ''
    }
    problems.add({ finding }, { name })
    const [[annotation], summary] = [new Annotations().formatNew(problems, '/repo'), formatReport(problems, 'strict')]
    return (
      /^::error file=[^,:]+,line=1,title=[^,:]+::/.test(annotation) &&
      !/\p{Cc}|##\[/u.test(annotation + summary.replaceAll('\n', '')) &&
      !/^\s*::/m.test(summary)
    )
  })
})

t.test("annotations stay within GitHub's limit of ten, one per source line", async (t) => {
  const problems = new Problems()
  for (let n = 0; n < 60; n++) {
    const origin = { function: 'load', file: '/repo/a.js', line: 1 + (n % 20) }
    const request = { method: 'GET', route: `/${origin.line}/${n}` }
    problems.add({ finding: { kind: 'sync-io', call: 'fs.statSync', request, origin, durationMs: 1, advice: '' } })
  }
  const annotations = new Annotations()
  const lines = annotations.formatNew(problems, '/repo')
  t.equal(lines.length, 10)
  t.equal(new Set(lines.slice(0, 9).map((line) => /line=(\d+)/.exec(line)[1])).size, 9)
  t.match(lines[9], 'more problems than GitHub shows')
  t.strictSame(annotations.formatNew(problems, '/repo'), [])
})
