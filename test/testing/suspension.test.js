const { spawn } = require('node:child_process')
const { setTimeout: sleep } = require('node:timers/promises')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { findOverrun } = requireInternal('testing/budget')
const { createCleanEnv } = require('../support/app')
const { createProject } = require('./project')

t.setTimeout(240_000)

t.test('a block fails in a process that is suspended repeatedly, as under a CPU quota', async (t) => {
  const child = spawn(process.execPath, ['--import', 'fastify-loopwatch/strict', 'second.node.js'], {
    cwd: createProject(t).directory,
    env: createCleanEnv({ SECOND: '/clean /tail-call' })
  })
  t.teardown(() => child.kill('SIGKILL'))
  const output = Promise.all([child.stdout.toArray(), child.stderr.toArray()])
  while (child.kill('SIGSTOP')) {
    await sleep(25)
    child.kill('SIGCONT')
    await sleep(12)
  }
  t.equal(child.exitCode, 1)
  t.match((await output).flat().join(''), /GET \/tail-call\n.*used \d+ ms of CPU/)
})

function getOverrunMs(times) {
  const evidence = {
    collectionsMs: [],
    samples: [],
    ioMs: 0,
    waitMs: 0,
    callCpuMs: 0,
    loadCpuMs: 0,
    loadMs: 0,
    ...times
  }
  const work = { segments: [{ ms: times.durationMs }] }
  const part = { work, context: { evidence, calls: [] }, verdict: { breakpointMs: 0, waitedMs: 0 } }
  return findOverrun(part, { budgetMs: 50 })?.block.durationMs
}

t.equal(
  getOverrunMs({ durationMs: 450, cpuMs: 170, frozenMs: 415, longestFreezeMs: 45 }),
  170,
  'many short suspensions do not hide a block'
)
t.equal(
  getOverrunMs({ durationMs: 310, cpuMs: 310, frozenMs: 300, longestFreezeMs: 300 }),
  undefined,
  'a suspension that was counted as CPU time is not a block'
)
