// The accuracy of summaries, and of `report --against` on them.
//   node bench/summaries.js                                 both parts
//   node bench/summaries.js accuracy [SECONDS] [WORKLOAD...]  one summary of SECONDS (60) for each workload
//   node bench/summaries.js comparisons [COUNT]             COUNT (20) comparisons of a build with itself, and a regression

const { spawnSync } = require('node:child_process')
const { once } = require('node:events')
const { mkdtempDisposableSync, readFileSync } = require('node:fs')
const net = require('node:net')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { pathToFileURL } = require('node:url')
const { resolveInternal } = require('../test/support/package')
const { median, printTable, start } = require('./compare')
const { WORKLOADS, computeChecksum } = require('./summary-server')

const SERVER = require.resolve('./summary-server')
const STDIO = ['ignore', 'ignore', 'inherit', 'ipc']
const CONNECTION_COUNT = 4
const PROFILE_MS = 4000
const BUILD_RUN_MS = 3000
const REGRESSION_COUNT = 3

const sum = (values) => values.reduce((total, value) => total + value, 0)
const formatError = (actual, expected) => `${((actual / expected - 1) * 100).toFixed(1)}%`

/** Each URL as often as `requestCounts` says, evenly interleaved. */
const interleaveUrls = (requestCounts) =>
  Object.entries(requestCounts)
    .flatMap(([url, count]) => Array.from({ length: count }, (_, index) => ({ url, position: (index + 0.5) / count })))
    .sort((a, b) => a.position - b.position)
    .map(({ url }) => url)

/** Calls `runRound(sendSlice, requestCounts)` for `durationMs`. `sendSlice(urls)` returns the loop's active time. */
async function runServer(args, options, durationMs, runRound = (send, counts) => send(interleaveUrls(counts))) {
  const { port, child, usage, startMs } = await start([SERVER, ...args], { stdio: STDIO, ...options })
  const sockets = Array.from({ length: CONNECTION_COUNT }, () => net.connect(port, '127.0.0.1'))
  let last = await usage()
  async function sendSlice(urls) {
    const [queue, beforeMs] = [urls.values(), last.activeMs]
    const runClient = async (socket) => {
      for (const url of queue) {
        socket.write(`GET ${url} HTTP/1.1\r\nHost: bench\r\n\r\n`)
        const [reply] = await once(socket, 'data')
        if (reply.toString('latin1', 9, 12) !== '200') throw new Error(`${url} replied with ${reply}`)
      }
    }
    await Promise.all(sockets.map(runClient))
    last = await usage()
    return last.activeMs - beforeMs
  }
  for (const end = performance.now() + durationMs; performance.now() < end;)
    await runRound(sendSlice, last.requestCounts)
  for (const socket of sockets) socket.destroy()
  child.kill('SIGTERM')
  await once(child, 'exit')
  return { startMs }
}

const readSummary = (logFile) =>
  JSON.parse(readFileSync(logFile, 'utf8').match(/^.*"loopwatchSummary".*$/m)[0]).loopwatchSummary

/** The costliest name of `[name, ms]` pairs, with its share of their total. Unnamed time is in Node or Fastify. */
function formatTopName(entries, totalMs) {
  const named = entries.filter(([name]) => name !== undefined)
  const totals = Array.from(
    Map.groupBy(named, ([name]) => name),
    ([name, group]) => [name, sum(group.map(([, ms]) => ms))]
  )
  const [name, ms] = totals.sort((a, b) => b[1] - a[1])[0] ?? ['none', 0]
  return `${name} ${Math.round((ms / totalMs) * 100)}%`
}

/** Names each sample past `startMs` after the package that the app called, or else the app's innermost function. */
function readTopOfProfile(profileFile, startMs) {
  const { nodes, samples, timeDeltas } = JSON.parse(readFileSync(profileFile, 'utf8'))
  const nodesById = new Map(nodes.map((node) => [node.id, node]))
  const parents = new Map(nodes.flatMap((node) => (node.children ?? []).map((id) => [id, node])))
  function getName(id) {
    let library
    for (let node = nodesById.get(id); node !== undefined; node = parents.get(node.id)) {
      const { url, functionName } = node.callFrame
      if (url === pathToFileURL(SERVER).href) return library ?? functionName
      library = /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1] ?? library
    }
  }
  let elapsedUs = 0
  const entries = samples.flatMap((id, index) => {
    elapsedUs += timeDeltas[index]
    const isIdle = nodesById.get(id).callFrame.functionName === '(idle)'
    return isIdle || elapsedUs < startMs * 1000 ? [] : [[getName(id), timeDeltas[index]]]
  })
  return formatTopName(entries, sum(entries.map(([, us]) => us)))
}

/**
 * The reference is `performance.eventLoopUtilization()` in the same process and period. Each round sends every route
 * alone, which gives its active time, and then the same requests interleaved, whose active time is split in the same
 * proportions. The difference between the two halves estimates the error of that split.
 */
async function measureWorkload(workload, durationMs, directory) {
  const logFile = join(directory, `${encodeURIComponent(workload)}.log`)
  const expected = new Map()
  const totalMs = { isolated: 0, interleaved: 0 }
  await runServer([workload, logFile], {}, durationMs, async (sendSlice, requestCounts) => {
    const isolatedMs = new Map()
    for (const [url, count] of Object.entries(requestCounts))
      isolatedMs.set(url, await sendSlice(Array(count).fill(url)))
    const [roundMs, interleavedMs] = [sum([...isolatedMs.values()]), await sendSlice(interleaveUrls(requestCounts))]
    for (const [url, ms] of isolatedMs) {
      const route = expected.getOrInsert(url, { ms: 0, count: 0 })
      route.ms += ms * (1 + interleavedMs / roundMs)
      route.count += 2 * requestCounts[url]
    }
    totalMs.isolated += roundMs
    totalMs.interleaved += interleavedMs
  })
  const execArgv = ['--cpu-prof', `--cpu-prof-dir=${directory}`, '--cpu-prof-name=run.cpuprofile']
  const { startMs } = await runServer([workload], { execArgv }, Math.min(durationMs, PROFILE_MS))

  const summary = readSummary(logFile)
  const rows = Array.from(expected, ([url, { ms, count }]) => {
    const actual = summary.routes.find(({ route }) => route === url)
    const msPerRequest = [ms / count, actual.loopMs / actual.count].map((value) => value.toFixed(3))
    return [url, `${actual.count}/${count}`, ...msPerRequest, formatError(actual.loopMs, ms)]
  })
  printTable([
    [`${workload}, ${summary.durationMs} ms`, 'requests counted', 'reference ms', 'summary ms', 'error'],
    ...rows
  ])
  const busyMs = summary.utilization * summary.durationMs
  const hotspots = summary.routes.flatMap((route) => route.hotspots)
  const entries = hotspots.map(({ library, origin, ms }) => [library?.package ?? origin?.function, ms])
  const backgroundMs = summary.routes.find(({ route }) => route === undefined)?.loopMs ?? 0
  console.log(`Background work in the summary, start-up included: ${((backgroundMs / busyMs) * 100).toFixed(1)}%`)
  console.log(`Interleaved against isolated active time: ${formatError(totalMs.interleaved, totalMs.isolated)}`)
  console.log(`Top of the summary: ${formatTopName(entries, busyMs)}`)
  console.log(
    `Top of --cpu-prof, without the plugin: ${readTopOfProfile(join(directory, 'run.cpuprofile'), startMs)}\n`
  )
  if (process.env.VERBOSE) console.log(JSON.stringify(summary.routes))
}

async function measureAccuracy(directory, seconds = 60, ...workloads) {
  for (const workload of workloads.length > 0 ? workloads : Object.keys(WORKLOADS)) {
    if (!Object.hasOwn(WORKLOADS, workload)) throw new Error(`WORKLOAD must be one of: ${Object.keys(WORKLOADS)}`)
    await measureWorkload(workload, seconds * 1000, directory)
  }
}

function measureIterationsPerMs() {
  const iterationCount = 100
  const durationsMs = Array.from({ length: 100 }, () => {
    const startTime = performance.now()
    computeChecksum(iterationCount)
    return performance.now() - startTime
  })
  return iterationCount / median(durationsMs)
}

async function measureComparisons(directory, count = 20) {
  const iterationsPerMs = measureIterationsPerMs()
  let runCount = 0
  async function runBuild(workMs) {
    const logFile = join(directory, `build-${runCount++}.log`)
    const env = { ...process.env, ITERATION_COUNT: Math.round(workMs * iterationsPerMs) }
    await runServer(['build', logFile], { env }, BUILD_RUN_MS)
    const { loopMs, count } = readSummary(logFile).routes.find(({ route }) => route === '/checksum')
    return { logFile, msPerRequest: (loopMs / count).toFixed(2) }
  }
  function printComparison(label, before, after) {
    const args = [
      resolveInternal('cli/main'),
      'report',
      after.logFile,
      '--against',
      before.logFile,
      '--fail-on',
      'worse'
    ]
    const { status, stdout } = spawnSync(process.execPath, args, { encoding: 'utf8' })
    console.log(`${label}: ${before.msPerRequest} ms to ${after.msPerRequest} ms, exit code ${status}`)
    if (process.env.VERBOSE && status !== 0) console.log(stdout)
    return status
  }
  let [previous, passCount, failCount] = [await runBuild(2), 0, 0]
  for (let index = 0; index < REGRESSION_COUNT; index++)
    if (printComparison('Regression', previous, await runBuild(3)) === 1) failCount++
  for (let index = 0; index < count; index++) {
    const next = await runBuild(2)
    if (printComparison('Same build', previous, next) === 0) passCount++
    previous = next
  }
  console.log(
    `${passCount}/${count} comparisons of one build passed, ${failCount}/${REGRESSION_COUNT} regressions failed`
  )
  if (passCount < count || failCount < REGRESSION_COUNT) process.exitCode = 1
}

async function main(part, ...args) {
  if (![undefined, 'accuracy', 'comparisons'].includes(part))
    throw new Error('The part must be accuracy or comparisons')
  using directory = mkdtempDisposableSync(join(tmpdir(), 'loopwatch-bench-'))
  if (part !== 'comparisons') await measureAccuracy(directory.path, ...args)
  if (part !== 'accuracy') await measureComparisons(directory.path, ...args)
}

main(...process.argv.slice(2))
