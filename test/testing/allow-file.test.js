const { writeFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { requireInternal } = require('../support/package')

const { resolveSettings } = requireInternal('testing/options')
const directory = t.testdir()
const file = join(directory, 'allow.json')

function readRules(content, options) {
  writeFileSync(file, content)
  return resolveSettings({ LOOPWATCH_ALLOW_FILE: file }, options).allow
}

t.test('the rules of the file are added to those of the options', async (t) => {
  t.strictSame(readRules('[{"route":"/é"}]', { allow: [{ call: 'statSync' }] }), [
    { call: 'statSync' },
    { route: '/é' }
  ])
  t.strictSame(readRules('\ufeff[\r\n{"route":"/a"}\r\n]\r\n'), [{ route: '/a' }], 'with a BOM and CRLF')
  t.strictSame(resolveSettings({ LOOPWATCH_ALLOW_FILE: '' }).allow, [], 'an empty variable is unset')
})

t.test('an invalid file is a coded error that names the file and the cause', async (t) => {
  const INVALID_CONTENTS = [
    ['', 'it is empty'],
    ['[{ route: "/" }]', 'it is not valid JSON'],
    ['[\n<<<<<<< HEAD\n', 'it contains an unresolved merge conflict'],
    [Buffer.from('\ufeff[]', 'utf16le'), 'it is not encoded as UTF-8'],
    ['null', 'Option "allow" must be an array'],
    ['{"route":"/"}', 'Option "allow" must be an array'],
    ['[{"route":"/"},{}]', 'Option "allow[1]" must be a rule with a route'],
    ['[{"route":7}]', 'Option "allow[0].route" must be a string'],
    ['[{"rout":"/"}]', 'Unknown option "allow[0].rout"'],
    ['[{"\\u001b[2J":"/"}]', 'Unknown option "allow[0].\\u001b[2J"']
  ]
  const code = 'LOOPWATCH_ERR_ALLOW_FILE'
  for (const [content, cause] of INVALID_CONTENTS)
    t.throws(() => readRules(content), { code, message: `Cannot use the allow file ${file}: ${cause}` }, cause)
  t.throws(() => resolveSettings({ LOOPWATCH_ALLOW_FILE: directory }), { code, message: 'it is not a file' })
})
