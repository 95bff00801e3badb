// Start-up, memory and idle CPU of each tool: node bench/footprint.js [TOOL,...]

const { setTimeout: sleep } = require('node:timers/promises')
const { load, median, printTable, start } = require('./compare')
const { startSentryMock, PEERS } = require('./tools')

const START_COUNT = 11
const PROCESS_COUNT = 3
const SETTLE_MS = 10_000
const WINDOW_COUNT = 7
const WINDOW_MS = 4000
const SERVER = require.resolve('./server')

async function measureStartup(tools) {
  const times = Object.fromEntries(tools.map((tool) => [tool, []]))
  for (let round = 0; round < START_COUNT; round++) {
    for (const tool of tools) {
      const { startMs, stop } = await start([SERVER, tool])
      stop()
      times[tool].push(startMs)
      await sleep(50)
    }
  }
  return (tool) => median(times[tool])
}

/** Sends traffic first, so that lazily initialized code has run. */
async function measureIdle(sides) {
  const servers = []
  for (let copy = 0; copy < PROCESS_COUNT; copy++) {
    for (const [name, args] of Object.entries(sides)) servers.push({ name, ...(await start([SERVER, ...args])) })
  }
  for (const { port } of servers) await load(port, { url: '/typical/7' }, 2000)
  // V8's memory reducer runs in the first idle seconds.
  await sleep(SETTLE_MS)
  const readUsage = () => Promise.all(servers.map(({ usage }) => usage()))
  const readings = [await readUsage()]
  while (readings.length <= WINDOW_COUNT) readings.push(await sleep(WINDOW_MS).then(readUsage))
  for (const { stop } of servers) stop()
  const getMedian = (name, value) =>
    median(servers.flatMap((each, index) => (each.name === name ? [value(index)] : [])))
  return (name) => ({
    rssMb: getMedian(name, (index) => readings.at(-1)[index].rssBytes / 2 ** 20),
    // The median window, as one collection costs formatDelta than many idle seconds.
    idleUs: getMedian(name, (index) =>
      median(readings.slice(1).map((after, n) => after[index].cpuUs - readings[n][index].cpuUs))
    )
  })
}

async function main() {
  const tools = ['bare', ...(process.argv[2]?.split(',') ?? ['control', 'loopwatch', ...PEERS])]
  await startSentryMock()
  const getStartMs = await measureStartup(tools)
  const getIdleUsage = await measureIdle({
    histogram: ['bare', 'histogram'],
    ...Object.fromEntries(tools.map((tool) => [tool, [tool]]))
  })
  const formatDelta = (value) => `${value < 0 ? '' : '+'}${value.toFixed(0)}`
  printTable([
    [`Node ${process.versions.node}`, 'start-up', 'resident memory', 'idle CPU against a 10 ms histogram'],
    ...tools
      .slice(1)
      .map((tool) => [
        tool,
        `${formatDelta(getStartMs(tool) - getStartMs('bare'))} ms`,
        `${formatDelta(getIdleUsage(tool).rssMb - getIdleUsage('bare').rssMb)} MB`,
        `${(getIdleUsage(tool).idleUs / getIdleUsage('histogram').idleUs).toFixed(1)}x`
      ])
  ])
}

main()
