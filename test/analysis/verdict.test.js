const t = require('tap')
const { requireInternal } = require('../support/package')
const { getVerdict } = requireInternal('analysis/verdict')
const { fc, assertProperty, ms } = require('../support/property')

const createEvidence = (fields) => ({
  durationMs: 300,
  cpuMs: 0,
  runQueueMs: 0,
  slices: 1,
  hasSchedulerStats: true,
  otherThreadsMs: 0,
  frozenMs: 0,
  isThrottled: false,
  hasTimekeeper: true,
  isDebuggerAttached: false,
  collectionsMs: [],
  markingMs: 0,
  ioMs: 0,
  waitMs: 0,
  samples: [],
  ...fields
})
const describeVerdict = (fields) => {
  const { block, pause } = getVerdict(createEvidence(fields), 50)
  const parts = [
    block && `${block.cause} ${block.durationMs}${block.isOwnersWork ? '' : ' unowned'}`,
    pause && `${pause.cause} ${pause.durationMs}`
  ]
  return parts.filter(Boolean).join(', ')
}
const createSteps = (...lengths) => lengths.map((ms, index) => ({ ms, step: index + 1, stack: [] }))
const LOADER = { function: 'load', file: 'node:internal/modules/cjs/loader', line: 1 }
const NO_SCHEDSTAT = { hasSchedulerStats: false, slices: 0 }

for (const [name, fields, expected] of [
  ['CPU work', { cpuMs: 300 }, 'cpu 300'],
  ['a true 80 s block', { durationMs: 80_000, cpuMs: 80_000 }, 'cpu 80000'],
  ['a true 80 s wait', { durationMs: 80_000 }, 'sync-wait 80000'],
  ['an 80 s sleep', { durationMs: 80_000, cpuMs: 2, frozenMs: 80_000 }, 'suspended 79998'],
  ['a block with a freeze in it', { cpuMs: 100, frozenMs: 200 }, 'cpu 100, suspended 200'],
  ['a timekeeper that stalled alone excuses nothing', { cpuMs: 300, frozenMs: 300 }, 'cpu 300'],
  ['a busy neighbour', { cpuMs: 20, runQueueMs: 280 }, 'cpu-starved 280'],
  [
    'work and a wait that pass the threshold only together',
    { durationMs: 70, cpuMs: 30, runQueueMs: 40 },
    'cpu-starved 70'
  ],
  ['a block beside a busy neighbour', { cpuMs: 100, runQueueMs: 200 }, 'cpu 300'],
  ['a CPU quota', { cpuMs: 20, frozenMs: 280, isThrottled: true }, 'cpu-starved 280'],
  ["a hypervisor's steal", { cpuMs: 20, slices: 0 }, 'cpu-starved 280'],
  ['starved, with no scheduler statistics', { cpuMs: 40, ...NO_SCHEDSTAT }, 'cpu-starved 260'],
  ['a lock, with no scheduler statistics', { cpuMs: 1, ...NO_SCHEDSTAT }, 'sync-wait 300'],
  [
    'a lock whose holder was preempted',
    { cpuMs: 5, runQueueMs: 200, samples: [{ ms: 290, step: 1, stack: [], isLate: true }] },
    'cpu-starved 295'
  ],
  ['a lock on a busy machine', { cpuMs: 5, runQueueMs: 50 }, 'sync-wait 300'],
  ['a breakpoint', { cpuMs: 2, isDebuggerAttached: true }, ''],
  ['a known wait under a debugger', { waitMs: 300, isDebuggerAttached: true }, 'sync-wait 300'],
  ['a wait that may have been a freeze', { hasTimekeeper: false }, 'sync-wait 300 unowned'],
  ['a known wait needs no witness', { hasTimekeeper: false, waitMs: 300 }, 'sync-wait 300'],
  ['file reads', { cpuMs: 300, ioMs: 200 }, 'sync-io 300'],
  [
    'the reads of a module load',
    { cpuMs: 300, ioMs: 200, samples: [{ ms: 290, step: 1, stack: [LOADER] }] },
    'module-load 300'
  ],
  [
    'a collection whose own threads take the processors',
    { cpuMs: 40, runQueueMs: 260, otherThreadsMs: 500, collectionsMs: [290] },
    'gc 300 unowned'
  ],
  [
    'a short collection beside a busy neighbour',
    { cpuMs: 20, runQueueMs: 280, otherThreadsMs: 60, collectionsMs: [290] },
    'cpu-starved 280'
  ],
  [
    'marking threads that take the processors',
    { cpuMs: 30, runQueueMs: 270, otherThreadsMs: 500, markingMs: 300 },
    'gc 300 unowned'
  ],
  [
    'a short request that marking slows',
    { durationMs: 100, cpuMs: 49, runQueueMs: 51, otherThreadsMs: 120, markingMs: 100 },
    'gc 100 unowned'
  ],
  [
    'work that only puts off the end of marking',
    { durationMs: 55, cpuMs: 47, runQueueMs: 8, otherThreadsMs: 60, markingMs: 55 },
    'cpu 55'
  ],
  ['a wait during marking', { cpuMs: 5, otherThreadsMs: 500, markingMs: 300 }, 'sync-wait 300'],
  ['a block during marking', { cpuMs: 100, runQueueMs: 200, otherThreadsMs: 500, markingMs: 300 }, 'cpu 300'],
  [
    'a busy neighbour during marking',
    { cpuMs: 20, runQueueMs: 280, otherThreadsMs: 80, markingMs: 300 },
    'cpu-starved 280'
  ],
  ['other threads that are not marking', { cpuMs: 30, runQueueMs: 270, otherThreadsMs: 500 }, 'cpu-starved 270'],
  [
    'a collection whose threads are starved',
    { durationMs: 70, cpuMs: 17, runQueueMs: 10, otherThreadsMs: 12, collectionsMs: [68] },
    'cpu-starved 70'
  ],
  ['one long collection', { cpuMs: 300, collectionsMs: [160] }, 'gc 300 unowned'],
  ['collections that hit a short request', { durationMs: 70, cpuMs: 70, collectionsMs: [30, 30] }, 'gc 70 unowned'],
  ['a request that makes much garbage', { cpuMs: 300, collectionsMs: [60, 60, 60] }, 'cpu 300'],
  ['a chain', { cpuMs: 300, samples: createSteps(100, 100, 100) }, 'microtasks 300'],
  ['a chain with one long link', { cpuMs: 300, samples: createSteps(50, 200, 50) }, 'cpu 300'],
  [
    'work outside any callback',
    { cpuMs: 300, samples: [{ ms: 290, step: 0, stack: [], isOutsideCallbacks: true }] },
    'cpu 300 unowned'
  ]
]) {
  t.equal(describeVerdict(fields), expected, name)
}

const anyEvidence = fc
  .record({
    durationMs: ms(2000),
    cpuMs: ms(2000),
    runQueueMs: ms(2000),
    hasSchedulerStats: fc.boolean(),
    slices: fc.nat(3),
    frozenMs: ms(2000),
    isThrottled: fc.boolean(),
    isDebuggerAttached: fc.boolean(),
    ioMs: ms(500),
    collectionsMs: fc.array(ms(200))
  })
  .map(createEvidence)

assertProperty(
  t,
  'blamed and paused time never exceed the run, and each is past the threshold',
  anyEvidence,
  ms(500, 1),
  (fields, thresholdMs) => {
    const { block, pause } = getVerdict(fields, thresholdMs)
    const lengths = [block, pause].flatMap((each) => each?.durationMs ?? [])
    return (
      lengths.reduce((sum, ms) => sum + ms, 0) <= fields.durationMs + 1e-6 && lengths.every((ms) => ms > thresholdMs)
    )
  }
)

assertProperty(
  t,
  'a stall past the threshold is a block or a pause',
  anyEvidence,
  ms(500, 1),
  (fields, thresholdMs) => {
    const { block, pause } = getVerdict({ ...fields, isDebuggerAttached: false }, thresholdMs)
    return fields.durationMs <= thresholdMs + 1e-6 || (block ?? pause) !== undefined
  }
)

assertProperty(
  t,
  '30 ms of work is no block, whatever the machine does to it',
  ms(30),
  ms(5000),
  ms(5000),
  (cpuMs, runQueueMs, frozenMs) => {
    return (
      getVerdict(createEvidence({ durationMs: cpuMs + runQueueMs + frozenMs, cpuMs, runQueueMs, frozenMs }), 50)
        .block === undefined
    )
  }
)

assertProperty(t, '70 ms of work is one', ms(5000, 70), ms(5000), ms(5000), (cpuMs, runQueueMs, frozenMs) => {
  return (
    getVerdict(createEvidence({ durationMs: cpuMs + runQueueMs + frozenMs, cpuMs, runQueueMs, frozenMs }), 50).block
      ?.isOwnersWork === true
  )
})
