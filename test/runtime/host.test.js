const t = require('tap')
const { runNode } = require('../support/run')

const resolveFixture = (name) => require.resolve(`../../fixtures/host/${name}`)

const EXPECTED_EXITS = {
  natural: [0, null],
  close: [0, null],
  exit: [7, null],
  throw: [1, null],
  reject: [1, null],
  signal: [null, 'SIGTERM']
}

t.jobs = 3

for (const [exitMode, expectedExit] of Object.entries(EXPECTED_EXITS)) {
  t.test(`the process exits as it would without the plugin: ${exitMode}`, async (t) => {
    for (const stall of ['none', 'cpu', 'native']) {
      const { code, signal, stdout, endTime, logs } = await runNode([resolveFixture('termination'), exitMode, stall])
      t.same([code, signal], expectedExit, stall)
      t.ok(endTime - Number(stdout) < 4000, 'without the 5 s wait for a pending capture')
      if (stall === 'none' || exitMode === 'signal') continue
      t.match(
        logs.find(({ loopwatch }) => loopwatch?.kind === 'block' && loopwatch.request),
        { loopwatch: { origin: { function: stall } } },
        'and its last block is reported'
      )
    }
  })
}

t.test('timeouts keep their length', async (t) => {
  const { vm, sqlite, blocks } = JSON.parse((await runNode([resolveFixture('timeouts'), t.testdir()])).stdout)
  t.equal(vm.code, 'ERR_SCRIPT_EXECUTION_TIMEOUT')
  t.ok(vm.ms >= 395, `vm: ${vm.ms} ms of 400`)
  t.ok(sqlite.ms >= 595, `SQLite: ${sqlite.ms} ms of 600`)
  t.match(blocks.at(-1), { cause: 'sync-wait', request: { route: '/sqlite' }, origin: { function: 'beginWrite' } })
})

t.test('close releases everything, and no finished request is kept', async (t) => {
  const { stdout, stderr } = await runNode(['--expose-gc', resolveFixture('release')])
  const { during, after, keepsRequest } = JSON.parse(stdout)
  t.ok(during.includes('functions') && during.includes('followsHandlers'), 'the check can see the plugin')
  t.same(after, [], stderr)
  t.equal(keepsRequest, false)
})

t.test('a tick survives a full collection, which keeps later ones fast', async (t) => {
  const { stdout, stderr } = await runNode(['--expose-gc', resolveFixture('kept-tick')])
  t.match(stdout, 'a tick is alive', stderr)
})

t.test('only the documented functions of the host are replaced', async (t) => {
  const { stdout, stderr } = await runNode([resolveFixture('side-effects')])
  const { onImport, whileOpen, afterClose, loaded } = JSON.parse(stdout || stderr)
  t.same(onImport, [], 'importing changes nothing')
  t.ok(whileOpen.includes('fs binding.stat'), 'the check can see a wrapper')
  t.same(
    whileOpen.filter(
      (name) => !/^(fs binding|spawn_sync binding|fs\.Dir)\.|^fs\.open(dir|AsBlob)Sync$|^process\.dlopen$/.test(name)
    ),
    [],
    'only sync I/O and the loading of addons are wrapped'
  )
  t.same(afterClose, [])
  t.same(
    loaded.filter((file) => /^(testing|cli)/.test(file)),
    [],
    'production loads no test or command-line code'
  )
})
