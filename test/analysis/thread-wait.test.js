const t = require('tap')
const { requireInternal } = require('../support/package')
const { ThreadWait } = requireInternal('analysis/thread-wait')

const [HASH, READ] = ['/hash', '/read'].map((route) => ({ name: { method: 'GET', route } }))
const hashJob = { route: HASH, kind: 'crypto', hasStarted: true }
const readJob = { route: READ, kind: 'fs', hasStarted: false }

function createWait(runningJobs) {
  const wait = new ThreadWait(0, 4)
  for (let at = 10; at <= 200; at += 10) wait.addSample(at, runningJobs)
  return wait
}

t.test('routes are ranked by their share of thread time', async (t) => {
  t.same(createWait([hashJob, hashJob, hashJob, readJob]).getAttribution(), {
    routes: [
      { ...HASH.name, share: 0.75 },
      { ...READ.name, share: 0.25 }
    ],
    kind: 'crypto'
  })
})

t.test('beside untracked jobs, only a job that has started is attributed', async (t) => {
  t.same(createWait([hashJob, readJob]).getAttribution(), { routes: [{ ...HASH.name, share: 0.25 }], kind: undefined })
  t.ok(createWait([]).isStarved)
})

t.test('a single sample, as after a suspension, is not starvation', async (t) => {
  const wait = new ThreadWait(0, 4)
  wait.addSample(5000, [])
  t.notOk(wait.isStarved)
})
