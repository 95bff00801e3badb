const t = require('tap')
const { requireInternal } = require('../support/package')
const { fc, assertProperty } = require('../support/property')
const { getLookupLimit, getRunningJobs, getThreadPoolAdvice } = requireInternal('analysis/thread-use')

assertProperty(
  t,
  'as many jobs run as the limits allow, in submission order',
  fc.array(fc.record({ kind: fc.constantFrom('fs', 'dns', 'crypto') }), { maxLength: 30, size: 'max' }),
  fc.integer({ min: 1, max: 8 }),
  (jobs, poolSize) => {
    const running = getRunningJobs(jobs, poolSize)
    const [lookups, others] = [true, false].map((isLookup) => {
      const isInQueue = ({ kind }) => (kind === 'dns') === isLookup
      return { all: jobs.filter(isInQueue), running: running.filter(isInQueue) }
    })
    const runnableCount = Math.min(lookups.all.length, getLookupLimit(poolSize)) + others.all.length
    return (
      running.length === Math.min(poolSize, runnableCount) &&
      lookups.running.length <= getLookupLimit(poolSize) &&
      [lookups, others].every((queue) => queue.running.every((job, index) => job === queue.all[index]))
    )
  }
)

t.test('the advice fits the kind of job and the core count', async (t) => {
  t.match(getThreadPoolAdvice('crypto', 4, 16), /UV_THREADPOOL_SIZE=16/)
  t.notMatch(getThreadPoolAdvice('crypto', 4, 2), /UV_THREADPOOL_SIZE|compress/)
  t.match(getThreadPoolAdvice('crypto', 1, 1), /1 thread for 1 core,.* jobs to 1,/)
  for (const coreCount of [2, 16]) t.match(getThreadPoolAdvice('zlib', 4, coreCount), /compression level.* cache/)
  t.match(getThreadPoolAdvice('fs', 4, 1), /UV_THREADPOOL_SIZE=16/)
  t.match(getThreadPoolAdvice('dns', 512, 2), /256 of 512 threads.*UV_THREADPOOL_SIZE=1024/)
})
