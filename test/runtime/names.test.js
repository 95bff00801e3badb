const t = require('tap')
const { requireInternal } = require('../support/package')
const { isNameInSource } = requireInternal('instrumentation/stacks/source-names')
const { isIntendedOption } = requireInternal('model/near-miss')
const { checkBoolean, createDurationCheck, createFunctionCheck } = requireInternal('model/validate')
const { fc, assertProperty } = require('../support/property')
const { getFindings, runSide } = require('../support/sides')

t.test('no name that is made of request data is reported', async (t) => {
  // Each part of the address occurs in the fixture's source.
  const data = ['SECRET', '100.160.20.70']
  const run = await runSide('plugin', ['leak.js', ...data])
  const [{ findings, spans }] = run.printed
  for (const kind of ['block', 'sync-io']) {
    const found = findings.filter((finding) => finding.kind === kind && finding.origin?.function === 'work')
    t.equal(
      new Set(found.map(({ request }) => request?.route)).size,
      7,
      `each technique gives a ${kind} with its origin`
    )
  }
  t.ok(spans.length > 0 && getFindings(run, 'hang').length > 0, 'there are spans and hang lines')
  for (const text of data) t.notOk((run.stdout + run.stderr).includes(text), text)
})

t.test('names that occur in the source', async (t) => {
  const source = `exports.load = () => {}; class A { get size() {} #größe() {} [kRun]() {} 'GET /users'() {} } 1234`
  for (const name of ['exports.load', 'get size', '#größe', '[kRun]', 'GET /users', 'A.<computed>', 'constructor'])
    t.ok(isNameInSource(source, name), name)
  for (const name of ['1234', '12.34', 'port', 'siz', '/users']) t.notOk(isNameInSource(source, name), name)
  const word = fc.stringMatching(/^[a-z]{1,8}$/)
  await assertProperty(t, 'a word counts only as a whole word', fc.array(word), word, (words, name) => {
    return isNameInSource(words.join('; '), name) === words.includes(name)
  })
})

t.test("an option is ours, a near miss, or the app's own", async (t) => {
  const checks = Object.entries({
    thresholdMs: createDurationCheck(1),
    operation: createFunctionCheck(),
    protect: checkBoolean,
    enabled: checkBoolean
  })
  const isKept = (option) => checks.some((known) => isIntendedOption(option, known))
  const kept = { thresholdMs: 'x', thresholdMS: 'x', threshold: 9, treshold: 9, enable: false, operations() {} }
  const own = {
    project: 'shop',
    protected: true,
    operations: ['read'],
    operator: 'me',
    enable: ['a'],
    threshold: '1kb'
  }
  t.strictSame(Object.entries(kept).filter(isKept), Object.entries(kept))
  t.strictSame(Object.entries(own).filter(isKept), [])
})
