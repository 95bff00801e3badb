const t = require('tap')
const { requireInternal } = require('../support/package')
const { checkAllowRules } = requireInternal('model/allow-rule')
const { isAllowed, createAllowRule } = requireInternal('analysis/allow')
const { fc, assertProperty } = require('../support/property')

const frame = (name, file) => ({ function: name, file, line: 1 })
const origin = frame('exports.load', '/srv/app/src/config.js')
const finding = {
  kind: 'sync-io',
  call: 'fs.readFileSync',
  request: { method: 'GET', route: '/users/:id' },
  operation: 'Feed',
  origin,
  stack: [
    frame('readFileSync', 'node:fs'),
    frame('read', '/srv/app/node_modules/a/node_modules/@scope/reader/index.js'),
    origin,
    frame('handler', 'C:\\app\\src\\routes.js'),
    frame('next', '/srv/app/node_modules/fastify/lib/hooks.js')
  ]
}

const RULES = {
  route: { right: ['/users/:id', 'GET /users/:id'], wrong: ['/users', 'POST /users/:id', '/users/1'] },
  operation: { right: ['Feed'], wrong: ['feed', 'Fee', '"Feed"'] },
  call: { right: ['readFileSync', 'fs.readFileSync'], wrong: ['FileSync', 'fs.readSync', 'fs'] },
  function: { right: ['load', 'exports.load', 'handler'], wrong: ['oad', 'exports'] },
  file: {
    right: [
      'config.js',
      'src/config.js',
      './src/config.js',
      '/srv/app/src/config.js',
      'src/routes.js',
      'src\\config.js'
    ],
    wrong: ['fig.js', 'src', 'hooks.js']
  },
  package: { right: ['@scope/reader'], wrong: ['a', 'reader', 'fastify'] }
}

t.test('each field matches whole names only', async (t) => {
  for (const [field, { right, wrong }] of Object.entries(RULES)) {
    for (const value of right) t.ok(isAllowed(finding, [{ [field]: value }]), `${field} ${value}`)
    for (const value of wrong) t.notOk(isAllowed(finding, [{ [field]: value }]), `not ${field} ${value}`)
  }
})

t.test('a rule allows only when all its fields match, and any one rule is enough', async (t) => {
  const fields = Object.entries(RULES).map(([field, { right, wrong }]) => [field, fc.constantFrom(...right, ...wrong)])
  const rule = fc
    .record(Object.fromEntries(fields), { requiredKeys: [] })
    .filter((each) => Object.keys(each).length > 0)
  const isRight = (each) => Object.entries(each).every(([field, value]) => RULES[field].right.includes(value))
  assertProperty(t, t.name, fc.array(rule), (rules) => isAllowed(finding, rules) === rules.some(isRight))
})

t.test('the suggested rule is valid, allows its finding, and no other route or operation', async (t) => {
  const files = ['node:fs', '/app/a.js', 'C:\\app\\b.ts', '/app/node_modules/p/x.js', '/app/node_modules/@s/q/y.js']
  const frames = fc.tuple(fc.constantFrom('<anonymous>', 'load', 'a.b'), fc.constantFrom(...files))
  const findings = fc.record({
    kind: fc.constantFrom('sync-io', 'block', 'pool-leak'),
    call: fc.constantFrom('fs.statSync', 'Atomics.wait'),
    request: fc.record({ method: fc.constantFrom('GET', 'PUT'), route: fc.constantFrom('/', '/a/*', undefined) }),
    operation: fc.constantFrom('Feed', undefined),
    stack: fc.array(frames.map((parts) => frame(...parts)))
  })
  assertProperty(t, t.name, findings, (each) => {
    const own = { ...each, origin: each.stack.find(({ file }) => !/^node:|node_modules/.test(file)) }
    const rules = checkAllowRules([createAllowRule(own)], 'allow')
    const others = [{ request: { method: 'GET', route: '/other' } }, ...(own.operation ? [{ operation: 'Other' }] : [])]
    return isAllowed(own, rules) && !others.some((other) => isAllowed({ ...own, ...other }, rules))
  })
})

t.test('a rule that would allow everything, or nothing by a slip, is refused', async (t) => {
  const refuses = (rules, message) =>
    t.throws(() => checkAllowRules(rules, 'allow'), { code: /^LOOPWATCH_ERR/, message })
  refuses([{}], '"allow[0]" must be a rule with a route')
  refuses([{ route: undefined }], '"allow[0]" must be a rule with a route')
  refuses([{ route: '' }], '"allow[0].route" must be a string')
  refuses([{ call: 'a' }, { path: 'b' }], 'Unknown option "allow[1].path"')
  refuses([{ route: /users/ }], '"allow[0].route" must be a string')
  refuses({ route: '/' }, '"allow" must be an array')
  refuses(Array(1001).fill({ route: '/' }), 'at most 1000')
})
