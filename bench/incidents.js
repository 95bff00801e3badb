// Scores each tool on the incidents in fixtures/incidents, over real sockets with unrelated traffic beside them.
// Usage: node bench/incidents.js [TOOL,...] [INCIDENT_COUNT]

const { readdirSync } = require('node:fs')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { printTable, serve, start } = require('./compare')
const { startSentryMock, TOOLS, PEERS } = require('./tools')

const INCIDENT_DIRECTORY = join(__dirname, '../fixtures/incidents')
/** Time for a tool's threads to start, and for its report to come. under-pressure samples once a second. */
const SETTLE_MS = 1300

async function serveIncident(tool, file) {
  TOOLS[tool].load?.()
  const incident = require('../fixtures/timed-incident')
  const app = require('fastify')()
  await TOOLS[tool].register?.(app, (report) => reports.push(report))
  app.get('/unrelated', () => sleep(5, file))
  incident.routes(app)
  const reports = []
  await serve(app, () => ({ reports }))
}

/** A tool gets a point if any of its reports is correct, however many others are incorrect. */
function scoreReports(reports, { request, expect }, stalls) {
  const stallDurationsMs = stalls.map(({ start, end }) => end - start).filter((ms) => ms > 100)
  const isNear = (ms) => stallDurationsMs.some((stallMs) => Math.abs(ms - stallMs) <= Math.max(15, stallMs * 0.1))
  const path = request.url.split('?')[0]
  const hasRoute = ({ route }) => route === expect.route || route?.includes(path)
  return {
    detected: reports.length > 0,
    route: expect.route === null ? undefined : reports.some(hasRoute),
    function: expect.fn === null ? undefined : reports.some(({ functions }) => functions.includes(expect.fn)),
    duration: reports.some(({ durationMs }) => isNear(durationMs)),
    cause: reports.some(({ cause }) => expect.causes.includes(cause))
  }
}

async function main(toolList, incidentCount) {
  let sentryReports = []
  await startSentryMock((report) => sentryReports.push(report))
  const files = readdirSync(INCIDENT_DIRECTORY)
    .filter((name) => name.endsWith('.cjs'))
    .slice(0, incidentCount)
    .map((name) => join(INCIDENT_DIRECTORY, name))
  const rows = []
  for (const tool of toolList?.split(',') ?? ['loopwatch', ...PEERS]) {
    const scores = []
    for (const file of files) {
      const { request, expect } = require(file)
      const { port, usage, stop } = await start([__filename, tool, file], { env: { ...process.env, INCIDENT: file } })
      const send = ({ url, ...options }) =>
        fetch(`http://127.0.0.1:${port}${url}`, options).then((reply) => reply.text())
      await sleep(SETTLE_MS)
      sentryReports = []
      const earlierCount = (await usage()).reports.length
      const traffic = setInterval(() => send({ url: '/unrelated' }).catch(() => {}), 20)
      await send(request)
      await sleep(SETTLE_MS)
      clearInterval(traffic)
      const { holds: stalls } = JSON.parse(await send({ url: '/stopwatch' }))
      scores.push(
        scoreReports([...(await usage()).reports.slice(earlierCount), ...sentryReports], { request, expect }, stalls)
      )
      stop()
    }
    const formatScore = (key) =>
      `${scores.filter((each) => each[key]).length}/${scores.filter((each) => each[key] !== undefined).length}`
    rows.push([tool, ...Object.keys(scores[0]).map(formatScore)])
  }
  printTable([
    [`Incidents, Node ${process.versions.node}`, 'detected', 'route', 'function', 'duration', 'cause'],
    ...rows
  ])
}

if (process.send) serveIncident(...process.argv.slice(2))
else main(...process.argv.slice(2))
