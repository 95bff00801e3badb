const t = require('tap')
const { requireInternal } = require('../support/package')
const { createFinding } = requireInternal('analysis/create-finding')
const { readSample } = requireInternal('analysis/sample')
const { summarizeStacks } = requireInternal('analysis/profile')
const { fc, assertProperty, ms } = require('../support/property')

const createAppFrame = (name, line = 1) => ({ function: name, file: '/srv/app/routes.js', line })
const createLibraryFrame = (name) => ({ function: name, file: '/srv/app/node_modules/lib/index.js', line: 1 })
const getOrigin = (...samples) =>
  summarizeStacks(samples.map(([ms, ...stack]) => ({ ms, stack, isTruncated: stack.length >= 50 }))).origin

t.same(
  getOrigin(
    [10, createAppFrame('a'), createAppFrame('h')],
    [40, createLibraryFrame('x'), createAppFrame('b', 7), createAppFrame('h')]
  ),
  createAppFrame('b', 7),
  'by time, not by count'
)
{
  const recursion = [400, ...Array.from({ length: 50 }, () => createLibraryFrame('clone'))]
  const earlierLine = [40, createAppFrame('h', 1)]
  t.equal(
    getOrigin(recursion, earlierLine),
    undefined,
    'not another line, when recursion in a library hides its caller'
  )
  t.same(
    getOrigin(recursion, earlierLine, [5, createLibraryFrame('clone'), createAppFrame('h', 2)]),
    createAppFrame('h', 2),
    'the caller that one shallow stack of that library shows'
  )
}
t.same(
  getOrigin([20, createAppFrame('a', 3)], [30, createAppFrame('a', 4)], [15, createAppFrame('a', 3)]),
  createAppFrame('a', 3),
  'at its costliest line'
)
t.same(
  getOrigin(
    [20, createAppFrame('a'), createAppFrame('h', 1)],
    [25, createAppFrame('b'), createAppFrame('h', 2)],
    [20, createAppFrame('c'), createAppFrame('h', 3)]
  ),
  createAppFrame('h', 2),
  'or the caller of many'
)
t.equal(
  getOrigin([90, createLibraryFrame('parse')], [10, createAppFrame('h')]),
  undefined,
  'a bystander is not named when no app frame took the time'
)
t.equal(getOrigin([90], [10, createAppFrame('h')]), undefined, 'nor when the stack was lost')
t.same(
  getOrigin([90, ...Array(50).fill(createLibraryFrame('deep'))], [10, createLibraryFrame('deep'), createAppFrame('h')]),
  createAppFrame('h'),
  'a cut stack does not outvote a whole one'
)

const getBurstOrigin = (appMs) =>
  summarizeStacks(
    [
      { ms: 100 - appMs, stack: [createLibraryFrame('send')] },
      { ms: appMs, stack: [createAppFrame('h')] }
    ],
    true
  ).origin
t.same(
  [30, 5].map(getBurstOrigin),
  [createAppFrame('h'), undefined],
  "a burst names the app's part of it, unless that is slight"
)
t.same(
  getOrigin([50, createAppFrame('<anonymous>', 7), createAppFrame('h', 7)]),
  createAppFrame('h', 7),
  'a one-line callback is the function around it'
)

const getLocation = (exactMs) => {
  const inLibrary = () => [createLibraryFrame('clone'), createAppFrame('h')]
  const { library, origin } = summarizeStacks([
    { ms: exactMs, stack: inLibrary() },
    { ms: 100 - exactMs, stack: inLibrary(), isApproximate: true }
  ])
  return [library?.package, origin.approximate]
}
t.same(getLocation(30), ['lib', undefined], 'late samples inside a library count for it when exact ones agree')
t.same(getLocation(5), [undefined, true], 'and not on their own')

const frame = fc.oneof(
  fc.constantFrom('a', 'b', 'c').chain((name) => fc.nat(3).map((line) => createAppFrame(name, line))),
  fc.constant(createLibraryFrame('x'))
)
const samples = fc.array(fc.record({ ms: ms(100, 1), stack: fc.array(frame, { maxLength: 5 }) }), { maxLength: 20 })

assertProperty(t, 'hotspots are ranked, and add up to no more than was sampled', samples, (given) => {
  const times = (summarizeStacks(given).hotspots ?? []).map(({ ms }) => ms)
  const sampledMs = given.reduce((sum, { ms }) => sum + ms, 0)
  return (
    times.every((ms, index) => index === 0 || ms <= times[index - 1]) &&
    times.reduce((a, b) => a + b, 0) <= sampledMs + 0.01
  )
})

assertProperty(t, "the origin is the app's own frame, and on the dominant stack", samples, (given) => {
  const { origin, stack } = summarizeStacks(given)
  return (
    origin === undefined ||
    (origin.file === createAppFrame().file &&
      stack.some((each) => each.function === origin.function && each.line === origin.line))
  )
})

const readLateSample = (lateMs, after, before = '') =>
  readSample([createAppFrame('next'), createAppFrame('caller')], lateMs, () => ({ before, after }))
const getTopFunction = (code) => readLateSample(100, code).stack[0].function
t.same(
  ['(a, b) {', 'async () => {', 'row => row.id', ''].map(getTopFunction),
  Array(4).fill('caller'),
  'a late sample at a function entry'
)
t.equal(getTopFunction('for (const list of lists) list.sort()'), 'next', 'a late sample in a loop')
t.same(
  [readLateSample(100, '').isApproximate, readLateSample(0.1, '').isApproximate],
  [true, false],
  'only a late one is approximate'
)
t.equal(readLateSample(0.1, 'wait(cell, 0, 0)', '  Atomics.').call, 'Atomics.wait', 'a built-in is named by the source')

const getFingerprint = (more) =>
  createFinding({
    kind: 'block',
    cause: 'cpu',
    durationMs: 60,
    request: { id: '1', method: 'GET', route: '/a' },
    origin: createAppFrame('f'),
    ...more
  }).fingerprint
t.equal(
  getFingerprint({ durationMs: 900, origin: { function: 'f', file: 'C:\\releases\\2\\routes.js', line: 99 } }),
  getFingerprint({}),
  'a fingerprint survives a deploy'
)
const variations = [
  {},
  { cause: 'sync-io' },
  { origin: createAppFrame('g') },
  { request: { method: 'GET', route: '/b' } }
]
t.equal(new Set(variations.map(getFingerprint)).size, 4, 'and tells problems apart')

t.test(
  'a sample that waited 0.8 ms is late only at an entry, on an idle machine whose captures are fast',
  async (t) => {
    const isLate = (after, capture) =>
      readSample([createAppFrame('next')], 0.8, () => ({ before: '', after }), capture).isLate
    t.equal(isLate('(row) => row.id', { fastestMs: 0.2 }), true)
    t.equal(isLate('for (const row of rows)', { fastestMs: 0.2 }), false)
    t.equal(isLate('(row) => row.id', { fastestMs: 0.6 }), false)
    t.equal(isLate('(row) => row.id', { fastestMs: 0.2, isContended: true }), false)
  }
)
