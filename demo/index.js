// Shows blocks and their fix, a busy loop with no block, and a flood with and without `protect`: node demo [PAGE.html]

const { execFileSync, fork } = require('node:child_process')
const { once } = require('node:events')
const { createInterface } = require('node:readline')
const { setTimeout: sleep } = require('node:timers/promises')

const LOGIN = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"password":"demo"}' }
const SEARCH_MS = 3000
const FLOOD = { clientCount: 6, settleMs: 3000, measureMs: 1500 }

const fetchText = async (url, options) => (await fetch(url, options)).text()

/** Calls `send` in a loop from each of `clientCount` clients, until `task` resolves. Returns the result of `task`. */
async function runWithClients(clientCount, send, task) {
  let isRunning = true
  const clients = Array.from({ length: clientCount }, async () => {
    while (isRunning) await send()
  })
  const result = await task()
  isRunning = false
  await Promise.all(clients)
  return result
}

/** Returns the highest latency of a cheap route during `task`. */
async function measureMaxLatency(url, task) {
  let maxLatencyMs = 0
  async function getProduct() {
    const startTime = performance.now()
    await fetchText(`${url}/products/1`)
    maxLatencyMs = Math.max(maxLatencyMs, performance.now() - startTime)
  }
  await fetchText(`${url}/products/0`)
  await runWithClients(3, getProduct, task)
  return maxLatencyMs
}

const callEachRoute = (url) =>
  measureMaxLatency(url, async () => {
    for (const path of ['/terms', '/login', '/reports/2026']) {
      await sleep(200)
      await fetchText(url + path, path === '/login' ? LOGIN : {})
    }
  })

function sendSearches(url) {
  const sendSearch = () => fetchText(`${url}/search?q=duct`)
  return runWithClients(2, sendSearch, () => measureMaxLatency(url, () => sleep(SEARCH_MS)))
}

function floodLogin(url, settleMs = 0) {
  const sendLogin = () => fetchText(`${url}/login`, LOGIN).then(() => sleep(10))
  return runWithClients(FLOOD.clientCount, sendLogin, async () => {
    await measureMaxLatency(url, () => sleep(settleMs))
    return measureMaxLatency(url, () => sleep(FLOOD.measureMs))
  })
}

/** Prints the messages of the log lines that have one of `shownKeys`, and returns the whole log. */
async function runScenario(title, serverArgs, sendTraffic, shownKeys) {
  console.log(`\n== ${title}\n`)
  const server = fork(require.resolve('./server'), serverArgs, { stdio: ['ignore', 'pipe', 'inherit', 'ipc'] })
  const lines = []
  const reader = createInterface({ input: server.stdout }).on('line', (line) => {
    lines.push(line)
    const entry = JSON.parse(line)
    if (shownKeys.some((key) => key in entry)) console.log(`  - ${entry.msg}\n`)
  })
  const [url] = await once(server, 'message')
  const maxLatencyMs = await sendTraffic(url)
  server.disconnect()
  await once(reader, 'close')
  console.log(`  The slowest reply of the cheap route, GET /products/:id, took ${Math.round(maxLatencyMs)} ms.`)
  return lines.join('\n')
}

function printReport(log, ...options) {
  const args = ['report', ...options]
  console.log(`\n== That log, through \`fastify-loopwatch ${args.join(' ')}\`\n`)
  execFileSync(process.execPath, [require.resolve('../dist/cli/main'), ...args], {
    input: log,
    stdio: ['pipe', 'inherit', 'inherit']
  })
}

async function main(pagePath = 'loopwatch-report.html') {
  const blockingLog = await runScenario('Blocks (demo/blocking-app.js)', ['blocking-app'], callEachRoute, ['loopwatch'])
  printReport(blockingLog, '--html', pagePath)
  await runScenario('The same routes, fixed (demo/fixed-app.js)', ['fixed-app'], callEachRoute, ['loopwatch'])

  const busyKeys = ['loopwatch', 'loopwatchSummary']
  printReport(await runScenario('A busy loop with no block (demo/busy-app.js)', ['busy-app'], sendSearches, busyKeys))

  await runScenario('A flood of blocking logins', ['blocking-app'], floodLogin, [])
  const floodUntilPaced = (url) => floodLogin(url, FLOOD.settleMs)
  await runScenario('The same flood, with `protect: true`', ['blocking-app', 'protect'], floodUntilPaced, [
    'loopwatchPacing'
  ])
}

main(process.argv[2])
