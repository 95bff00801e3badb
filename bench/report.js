// How fast `report` reads a large log and its exports, in how much memory, and how soon its page is drawn.
// Usage: node bench/report.js [gigabytes] [findings] [problems]
const { spawnSync } = require('node:child_process')
const {
  closeSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync
} = require('node:fs')
const { cpus, tmpdir } = require('node:os')
const { join } = require('node:path')
const { pathToFileURL } = require('node:url')
const { launchChromium } = require('../fixtures/logs/browsers')
const EXPORTS = require('../fixtures/logs/exports')
const { START, createRequest, createFinding, createFrame, formatLine } = require('../fixtures/logs/records')
const { resolveInternal } = require('../test/support/package')

const [gigabytes = 1, findings = 100_000, problems = 200] = process.argv.slice(2).map(Number)
const RUNS = 3
/** The exports are read more slowly, so they get this part of the log. */
const EXPORT_SHARE = 0.1
const EXPORT_NAMES = [
  'aws logs filter-log-events',
  'the same on one line',
  'gcloud logging read',
  'logcli -o jsonl',
  'CSV'
]
const DAY_MS = 86_400_000
/** Linux only. `maxRSS` would include the memory of this process, which a child inherits until it starts. */
const PRINT_PEAK_MEMORY = `data:text/javascript,import { readFileSync } from 'node:fs';
  process.on('exit', () => console.error(parseInt(readFileSync('/proc/self/status', 'utf8').split('VmHWM:')[1])))`

const createPackageFrame = (name) => ({
  ...createFrame(name, '/srv/app/node_modules/some-library/lib/some-module.js'),
  column: 17
})
const createAppFrame = (name) => ({ ...createFrame(name, `/srv/app/src/routes/${name}.js`), column: 17 })
const [LIBRARY, FRAMEWORK] = ['render', 'dispatch'].map((name) => [1, 2, 3, 4].map((n) => createPackageFrame(name + n)))

/** Two to four stacks of twelve frames: 4 KB on average, as for fixtures/incidents. They vary to fill the graphs. */
function formatFindingLine(n) {
  const problem = n % problems
  const origin = createAppFrame(`work${problem}`)
  const durationMs = 50 + ((n * 7919) % 400)
  const hotspots = [17, 19, 23].slice(n % 3).map((variety) => ({
    ms: Math.floor(durationMs / 3),
    stack: [
      createPackageFrame(`leaf${n % 7}`),
      createPackageFrame(`step${n % variety}`),
      ...LIBRARY,
      origin,
      createAppFrame('handler'),
      ...FRAMEWORK
    ]
  }))
  const request = createRequest(`/route/${problem}`, { id: `req-${n}`, traceId: n.toString(16).padStart(32, '0') })
  const time = START + Math.floor((n / findings) * DAY_MS)
  const fields = { fingerprint: `problem-${problem}`, time, durationMs, request, origin, hotspots }
  return formatLine({ ...createFinding({ ...fields, stack: hotspots[0].stack }), pid: n % 8 })
}

function writeLog(path, share) {
  const req = { method: 'GET', url: '/users/1', host: 'localhost:3000', remoteAddress: '127.0.0.1', remotePort: 50_000 }
  const requestLine = `${formatLine({ level: 30, reqId: 'req-1', req })}\n`
  const file = openSync(path, 'w')
  for (let n = 0, bytes = 0; n < findings * share; n++) {
    const text = `${formatFindingLine(n)}\n`
    const fillerBytes = ((n + 1) / findings) * gigabytes * 1e9 - bytes - text.length
    bytes += writeSync(file, text + requestLine.repeat(Math.max(0, Math.ceil(fillerBytes / requestLine.length))))
  }
  closeSync(file)
}

function runReport(logPath, share, ...options) {
  const args = ['--import', PRINT_PEAK_MEMORY, resolveInternal('cli/main'), 'report', logPath]
  const startTime = performance.now()
  const { stdout, stderr } = spawnSync(process.execPath, [...args, ...options], { encoding: 'utf8' })
  const seconds = (performance.now() - startTime) / 1000
  if (!stdout.includes(` in ${Math.ceil(findings * share).toLocaleString('en-US')} findings`))
    throw new Error(stdout + stderr)
  const peakBytes = Number(stderr.trim().split('\n').at(-1)) * 1024
  return { 'MB/s': Math.round(statSync(logPath).size / 1e6 / seconds), 'peak MB': Math.round(peakBytes / 1e6) }
}

async function measurePage(pagePath) {
  const browser = await launchChromium()
  try {
    const page = await browser.newPage()
    await page.goto(pathToFileURL(pagePath).href)
    const drawTime = await page.waitForFunction(
      () =>
        document.querySelector('.chart canvas').width > 0 &&
        document.querySelector('.flame div').textContent &&
        performance.now()
    )
    const openMs = Math.round(await drawTime.jsonValue())
    return { 'page MB': Number((statSync(pagePath).size / 1e6).toFixed(2)), 'drawn in ms': openMs }
  } finally {
    await browser.close()
  }
}

async function main() {
  const directory = mkdtempSync(join(tmpdir(), 'loopwatch-bench-'))
  try {
    const [logPath, pagePath] = [join(directory, 'app.log'), join(directory, 'report.html')]
    writeLog(logPath, 1)
    const megabytes = Math.round(statSync(logPath).size / 1e6)
    console.log(
      `${megabytes} MB, ${findings} findings, ${problems} problems; Node ${process.version}, ${cpus()[0].model}`
    )
    const results = []
    for (let run = 0; run < RUNS; run++)
      results.push({ ...runReport(logPath, 1, '--html', pagePath), ...(await measurePage(pagePath)) })
    console.table(results)

    const emptyPath = join(directory, 'empty.log')
    writeFileSync(emptyPath, '')
    const resultsByInput = {
      'plain, with no page': runReport(logPath, 1),
      'plain, with --against': runReport(logPath, 1, '--against', emptyPath)
    }
    writeLog(logPath, EXPORT_SHARE)
    const lines = readFileSync(logPath, 'utf8').trimEnd().split('\n')
    for (const name of EXPORT_NAMES) {
      writeFileSync(logPath, EXPORTS[name](lines))
      resultsByInput[name] = runReport(logPath, EXPORT_SHARE)
    }
    console.table(resultsByInput)
  } finally {
    rmSync(directory, { recursive: true })
  }
}

main()
