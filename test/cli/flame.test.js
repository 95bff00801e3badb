const t = require('tap')
const { requireInternal } = require('../support/package')
const { FlameGraphBuilder } = requireInternal('cli/report/flame')
const { getLoggedStacks } = requireInternal('cli/report/logged-stacks')
const { createFrame } = require('../../fixtures/logs/records')
const { RELEASED_LOG } = require('./run')

const createPackageFrame = (name) => createFrame(name, `node_modules/${name}/index.js`)
const formatTree = ({ function: name, ms, children }) => `${name} ${ms} (${children.map(formatTree).join(', ')})`

function formatGraph(...samples) {
  const flame = new FlameGraphBuilder()
  for (const [ms, ...stack] of samples) flame.add(getLoggedStacks({ stack, durationMs: ms })[0], 300)
  return flame.toTree().children.map(formatTree)
}

t.test("a graph begins at the app's code, if there is any", async (t) => {
  t.same(
    formatGraph(
      [5, createFrame('handler'), createPackageFrame('fastify')],
      [3, createPackageFrame('ajv'), createPackageFrame('fastify')]
    ),
    ['handler 5 ()', 'fastify 3 (ajv 3 ())']
  )
})

t.test('a stack that was truncated joins its callers, in either order', async (t) => {
  const whole = [5, createPackageFrame('pdf'), createFrame('draw'), createFrame('handler')]
  const cut = [20, createPackageFrame('font'), createPackageFrame('pdf'), createFrame('draw')]
  const expected = ['handler 25 (draw 25 (pdf 25 (font 20 ())))']
  t.same(formatGraph(whole, cut), expected)
  t.same(formatGraph(cut, whole), expected)
})

t.test('lines tell anonymous functions apart, but do not split a named one', async (t) => {
  const createSample = (name, line) => [line, createFrame(name, 'src/a.js', line)]
  t.same(
    formatGraph(
      createSample('f', 3),
      createSample('f', 4),
      createSample('<anonymous>', 1),
      createSample('<anonymous>', 2)
    ),
    ['f 7 ()', '<anonymous> 2 ()', '<anonymous> 1 ()']
  )
})

t.test('a stack that was truncated joins no caller that is in doubt', async (t) => {
  const calls = ['a', 'b'].map((name) => [5, createFrame('draw'), createFrame(name)])
  t.same(formatGraph(...calls, [20, createFrame('draw')]), ['draw 20 ()', 'a 5 (draw 5 ())', 'b 5 (draw 5 ())'])
  t.same(formatGraph(calls[0], [20, createFrame('draw'), createFrame('onTimeout', 'node:timers')]), [
    'draw 20 ()',
    'a 5 (draw 5 ())'
  ])
})

function buildTree(...findings) {
  const flame = new FlameGraphBuilder()
  for (const stack of findings.flatMap(getLoggedStacks)) flame.add(stack, 300)
  return flame.toTree()
}

const createFindingWithStacks = (...stacks) => ({
  stack: stacks[0],
  hotspots: stacks.map((stack) => ({ ms: 10, stack }))
})

t.test("a library's time in a log of the released version is not drawn as the app's", async (t) => {
  const blocks = RELEASED_LOG.trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line).loopwatch)
    .filter((finding) => finding?.kind === 'block' && finding.origin.function === 'drawStatement')
  const [draw] = buildTree(...blocks).children[0].children
  t.has(draw, { function: 'drawStatement', ms: 2446.1 })
  t.same(
    draw.children.map((child) => [child.function, child.owner, child.ms]),
    [
      ['(in pdfkit, stacks not logged)', 'dependency', 1743.9],
      ['text', 'dependency', 702.2]
    ]
  )
})

t.test("time at a line of the app is the app's own only where the log shows it", async (t) => {
  const createSample = (line) => [createFrame('f', 'src/a.js', line)]
  t.same(buildTree(createFindingWithStacks(createSample(1), createSample(2))).children.map(formatTree), ['f 20 ()'])
  const unlogged = '(this line or its callees) 10 ()'
  t.same(
    buildTree(createFindingWithStacks(createSample(1), createSample(2), createSample(3))).children.map(formatTree),
    [`f 30 (${unlogged}, ${unlogged})`]
  )
  const alsoCalls = createFindingWithStacks(
    createSample(1),
    [createPackageFrame('pdf'), ...createSample(1)],
    [createPackageFrame('pdf'), ...createSample(1)]
  )
  t.same(buildTree(alsoCalls).children.map(formatTree), [`f 30 (pdf 20 (), ${unlogged})`])
})

t.test('a deep stack that lost its middle shows a gap, unless another stack shows the call', async (t) => {
  const createLibraryStack = (depth) => Array.from({ length: depth }, (_, n) => createPackageFrame(`lib${depth - n}`))
  const createOuterStack = (frames) => [createFrame('draw'), ...createLibraryStack(frames)]
  const getCallees = (...stacks) =>
    buildTree(createFindingWithStacks(...stacks)).children[0].children.map((child) => child.function)
  t.same(getCallees([...createLibraryStack(6), ...createOuterStack(5)]), ['(frames may be missing)'])
  t.same(getCallees([...createLibraryStack(6), ...createOuterStack(6)]), ['lib1'])
  t.same(
    getCallees([...createLibraryStack(6), ...createOuterStack(5)], [...createLibraryStack(2), ...createOuterStack(5)]),
    ['lib1']
  )
})
