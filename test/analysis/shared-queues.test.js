const t = require('tap')
const { requireInternal } = require('../support/package')
const { isCalledByQueue } = requireInternal('analysis/shared-queues')

const job = { function: 'job', file: '/srv/app/routes.js', line: 1 }
const bound = { function: 'runInAsyncScope', file: 'node:async_hooks', line: 1 }
const createFrames = (name, ...functions) =>
  functions.map((each) => ({ function: each, file: `/srv/app/node_modules/${name}/index.js`, line: 1 }))

for (const [name, callers, expected] of [
  [
    'p-limit 3 starts a job from the end of the last',
    createFrames('p-limit', '<anonymous>', 'run', 'next', 'run'),
    true
  ],
  ["later versions start it in its caller's context", createFrames('p-limit', '<anonymous>', 'run'), false],
  ['so does fastq', createFrames('fastq', 'release', 'worked'), true],
  ['fastq runs a job as it is pushed', [...createFrames('fastq', 'push'), job], false],
  ['a bound job has its own context', [bound, ...createFrames('fastq', 'release', 'worked')], false],
  [
    'so has a handler',
    [...createFrames('fastify', 'preHandlerCallbackInner'), ...createFrames('fastq', 'release')],
    false
  ],
  [
    'p-queue 10 restores the context itself',
    [...createFrames('p-queue', 'run'), bound, ...createFrames('p-queue', 'next')],
    false
  ],
  ['other packages are no queues', createFrames('lodash', 'map'), false]
]) {
  t.equal(isCalledByQueue([job, callers].flat()), expected, name)
}
