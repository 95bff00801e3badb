const t = require('tap')
const { requireInternal, resolveInternal } = require('../support/package')
const { groupProfile } = requireInternal('analysis/group-profile')
const { parseProfile } = requireInternal('runtime/profiler')
const { ProfileTimeline } = requireInternal('runtime/profile-timeline')

const createNode = (id, functionName, url, children) => ({
  id,
  children,
  callFrame: { functionName, url, scriptId: 1, lineNumber: id, columnNumber: 0 }
})
const nodes = [
  createNode(1, '(root)', '', [2, 3]),
  createNode(2, '(idle)', ''),
  createNode(3, 'handle', '/app/a.js', [4, 5]),
  createNode(4, 'render', '/app/b.js'),
  createNode(5, 'wrapper', resolveInternal('instrumentation/patches/sync-calls'), [6]),
  createNode(6, 'readFileSync', 'node:fs')
]
const EXPECTED_PATHS = { 3: 'handle', 4: 'handle;render', 5: 'handle', 6: 'handle;readFileSync' }

function getSamplePaths(profile) {
  const paths = new Map([[1, []]])
  for (const { id, children = [] } of profile.nodes)
    for (const child of children) paths.set(child, [...paths.get(id), profile.nodes[child - 1].callFrame.functionName])
  return profile.samples.map((id) => paths.get(id).join(';'))
}

t.test('each sample keeps its stack, under the group that had the loop', async (t) => {
  let seed = 23
  const getRandom = (limit) => (seed = (seed * 48271) % 2147483647) % limit
  const names = ['GET /a', 'GET /b', 'job "c"']
  for (let round = 0; round < 100; round++) {
    const offsets = Array.from({ length: 1 + getRandom(30) }, () => getRandom(200)).sort((a, b) => a - b)
    const timeline = { offsets, nameIndexes: offsets.map(() => getRandom(3)), names, endOffset: 200 + getRandom(50) }
    const input = Array.from({ length: 80 }, () => ({ id: 2 + getRandom(5), offset: getRandom(300) }))
    const timeDeltas = input.map(({ offset }, index) => offset - (input[index - 1]?.offset ?? 0))
    const profile = groupProfile({ nodes, startTime: 1000, samples: input.map(({ id }) => id), timeDeltas }, timeline)
    const kept = input
      .filter(({ offset }) => offset >= offsets[0] && offset <= timeline.endOffset)
      .sort((a, b) => a.offset - b.offset)
    const getGroup = (offset) => names[timeline.nameIndexes[offsets.findLastIndex((start) => start <= offset)]]
    let time = profile.startTime
    t.same(
      getSamplePaths(profile).map((path, index) => [path, (time += profile.timeDeltas[index])]),
      kept.map(({ id, offset }) => [id === 2 ? '(idle)' : `${getGroup(offset)};${EXPECTED_PATHS[id]}`, 1000 + offset])
    )
  }
})

t.test('times that V8 wrapped to 32 bits are restored', async (t) => {
  const json = JSON.stringify({ startTime: 40, timeDeltas: [1000, 2 ** 32 - 5, 900] })
  t.same(parseProfile(json, 3 * 2 ** 32 - 10), { startTime: 3 * 2 ** 32 - 10, timeDeltas: [1050, -5, 900] })
})

t.test('a full timeline ends at the first entry that it dropped', async (t) => {
  const [first, second] = ['/a', '/b'].map((route) => ({ name: { method: 'GET', route } }))
  const timeline = new ProfileTimeline(0, 2)
  for (const [time, route] of [first, first, second, first, second].entries()) timeline.add(time, {}, route)
  const { offsets, endOffset } = timeline.finish(10)
  t.same([[...offsets], endOffset], [[0, 2000], 3000])
})
