// Measures the guard's overhead, and its false failures and misses under CPU load.
// Usage: node bench/guard.js [RUNS=1000] [BUSY_PROCESSES=10]

const { spawn } = require('node:child_process')
const { existsSync, mkdtempSync, rmSync, statSync } = require('node:fs')
const { readFile } = require('node:fs/promises')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { setImmediate: nextTurn } = require('node:timers/promises')
const Fastify = require('fastify')
const loopwatch = require('fastify-loopwatch')
const { assertNoBlocking } = require('fastify-loopwatch/testing')
const { spin } = require('../fixtures/spin')

const [runCount = 1000, busyCount = 10] = process.argv.slice(2).map(Number)
if (![runCount - 1, busyCount].every((count) => Number.isInteger(count) && count >= 0)) {
  console.error('Usage: node bench/guard.js [RUNS=1000] [BUSY_PROCESSES=10]')
  process.exit(2)
}
const BUDGET_MS = 15
const APP_COUNT = 200
const lock = new Int32Array(new SharedArrayBuffer(4))

const CLEAN = {
  '/hello': async () => 'hello',
  '/file': async () => (await readFile(__filename)).length,
  '/garbage': async () => JSON.stringify(Array.from({ length: 3000 }, (_, n) => ({ n }))).length,
  '/work': async () => spin(BUDGET_MS / 3),
  '/yielding': async () => {
    for (let part = 0; part < 8; part++) await nextTurn(spin(2))
    return 'done'
  }
}
const BLOCKING = {
  '/exists': async () => existsSync(__filename),
  '/wait': async () => Atomics.wait(lock, 0, 0, 0.1),
  '/cpu': async () => spin(BUDGET_MS * 2)
}

function runNewWork() {
  return spin(BUDGET_MS * 2) > 0
}

/** The baseline has these routes as they behave without a query string. */
const KNOWN = {
  '/known/exists': async ({ query }) => (query.new ? statSync(__filename).size : existsSync(__filename)),
  '/known/cpu': async ({ query }) => (query.new ? runNewWork() : spin(BUDGET_MS * (query.grown ? 16 : 2)) > 0)
}
const CHANGED = ['/known/exists?new=1', '/known/cpu?new=1', '/known/cpu?grown=1', '/known/cpu?operation=Other']

function createApp(hasPlugin = true) {
  const app = Fastify({ logger: { level: 'silent' } })
  if (hasPlugin) app.register(loopwatch, { operation: ({ query }) => query.operation })
  for (const [url, handler] of Object.entries({ ...CLEAN, ...BLOCKING, ...KNOWN })) app.get(url, handler)
  return app
}

/** Alternates `guarded` and `plain`, and returns the total and median difference of their durations. */
async function measureOverhead(rounds, plain, guarded) {
  const measureMs = async (job) => {
    const start = performance.now()
    await job()
    return performance.now() - start
  }
  const differences = []
  for (let round = 0; round < rounds; round++) differences.push((await measureMs(guarded)) - (await measureMs(plain)))
  const totalMs = differences.reduce((sum, ms) => sum + ms)
  return { totalMs, medianMs: differences.sort((a, b) => a - b)[Math.floor(rounds / 2)] }
}

async function measureCost() {
  const createAppCycle = (isGuarded) => async () => {
    const app = createApp(isGuarded)
    await (isGuarded ? assertNoBlocking(app, () => app.inject('/hello')) : app.inject('/hello'))
    await app.close()
  }
  await createAppCycle(false)()
  const { totalMs } = await measureOverhead(APP_COUNT, createAppCycle(false), createAppCycle(true))
  console.log(`${APP_COUNT} guarded apps, self-test included, add ${totalMs.toFixed(0)} ms`)
  const app = createApp()
  const send = () => app.inject('/hello')
  const { medianMs } = await measureOverhead(2000, send, () => assertNoBlocking(app, send))
  console.log(`A guarded request adds ${medianMs.toFixed(3)} ms (median)`)
  await app.close()
  return totalMs < 1000 && medianMs <= 1
}

async function countIncorrectResults(app, urls, shouldFail, baseline) {
  let [incorrectCount, locatedCount] = [0, 0]
  for (let run = 0; run < runCount; run++) {
    const url = urls[run % urls.length]
    const error = await assertNoBlocking(app, () => app.inject(url), { budgetMs: BUDGET_MS, baseline }).then(
      () => undefined,
      (failure) => failure
    )
    if (error?.findings?.[0].origin?.file === __filename) locatedCount++
    if (shouldFail ? error?.code === 'LOOPWATCH_ERR_BLOCKED' : error === undefined) continue
    incorrectCount++
    console.log(error?.message ?? `Missed ${url}`)
  }
  const label = shouldFail ? `misses (${locatedCount} with their line)` : 'false failures'
  console.log(`${incorrectCount} ${label} in ${runCount} runs${baseline ? ', with a baseline' : ''}`)
  return incorrectCount
}

/** Runs before the load starts, like a baseline written on a developer's machine. */
async function writeBaseline(app, baseline) {
  process.env.LOOPWATCH_UPDATE_BASELINE = '1'
  for (const url of Object.keys(KNOWN))
    await assertNoBlocking(app, () => app.inject(url), { budgetMs: BUDGET_MS, baseline })
  delete process.env.LOOPWATCH_UPDATE_BASELINE
}

async function main() {
  const isWithinCostLimit = await measureCost()
  const app = createApp()
  const directory = mkdtempSync(join(tmpdir(), 'loopwatch-'))
  process.on('exit', () => rmSync(directory, { recursive: true }))
  const baseline = join(directory, 'baseline.json')
  await writeBaseline(app, baseline)
  // Each busy process exits when its parent does.
  const busyScript = `for (const parent = process.ppid; process.ppid === parent; ) for (let n = 0; n < 1e7; n++);`
  const busy = Array.from({ length: busyCount }, () => spawn(process.execPath, ['-e', busyScript], { stdio: 'ignore' }))
  console.log(`Node ${process.version}, ${busyCount} busy processes, budget ${BUDGET_MS} ms`)
  const [clean, blocking, known] = [CLEAN, BLOCKING, KNOWN].map(Object.keys)
  const incorrectCount =
    (await countIncorrectResults(app, clean, false)) +
    (await countIncorrectResults(app, blocking, true)) +
    (await countIncorrectResults(app, known, false, baseline)) +
    (await countIncorrectResults(app, [...CHANGED, '/cpu'], true, baseline))
  for (const child of busy) child.kill()
  await app.close()
  process.exitCode = incorrectCount === 0 && isWithinCostLimit ? 0 : 1
}

main()
