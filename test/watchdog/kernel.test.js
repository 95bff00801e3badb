const { once } = require('node:events')
const { writeFileSync } = require('node:fs')
const net = require('node:net')
const { join } = require('node:path')
const t = require('tap')
const { requireInternal } = require('../support/package')

const { mayHaveClient, watchThreadLimits, watchThrottling } = requireInternal('watchdog/kernel')

const formatStat = (microseconds) => `usage_usec 9\nnr_periods 5\nnr_throttled 0\nthrottled_usec ${microseconds}\n`

t.test('a CPU quota is seen at any level of the cgroup tree', async (t) => {
  const root = t.testdir({
    'cpu.stat': formatStat(0),
    own: { 'cpu.stat': formatStat(0), 'cpu.stat.local': 'throttled_usec 0\n' }
  })
  const wasThrottled = watchThrottling([root, join(root, 'own')])
  for (const file of ['own/cpu.stat', 'cpu.stat', 'own/cpu.stat.local']) {
    t.equal(wasThrottled(), false)
    writeFileSync(join(root, file), formatStat(7000))
    t.equal(wasThrottled(), true, file)
  }
})

t.test('so is a limit on threads', async (t) => {
  const root = t.testdir({
    'pids.max': '100\n',
    'pids.current': '20\n',
    own: { 'pids.max': 'max\n', 'pids.current': '20\n' }
  })
  const canStartThread = watchThreadLimits([root, join(root, 'own'), join(root, 'missing')])
  t.equal(canStartThread(), true)
  writeFileSync(join(root, 'pids.current'), '99\n')
  t.equal(canStartThread(), false)
})

t.test('a port has a client only once one connects', { skip: process.platform !== 'linux' }, async (t) => {
  await using server = net.createServer((socket) => socket.resume()).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  t.equal(mayHaveClient(port), false)
  const client = net.connect(port, '127.0.0.1')
  await once(client, 'connect')
  t.equal(mayHaveClient(port), true)
  client.end()
})
