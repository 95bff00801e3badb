const { setTimeout: sleep } = require('node:timers/promises')
const { startApp, waitUntil } = require('./app')

/** Any busy machine can add a collection or a burst, so those count only where they are expected. */
function selectBlocks(findings, expected) {
  const isBurst = expected.some(({ cause }) => cause === 'burst')
  const blocks = findings.filter(
    ({ kind, cause, request }) => kind === 'block' && cause !== 'gc' && request?.route !== '/marker'
  )
  if (!isBurst) return blocks.filter(({ cause }) => cause !== 'burst')
  // The replies of a burst can be a second, shorter one.
  const [longest] = blocks.filter(({ cause }) => cause === 'burst').sort((a, b) => b.durationMs - a.durationMs)
  return blocks.filter((block) => block.cause !== 'burst' || block === longest)
}

/** The fields that a scenario can expect. */
const describeBlock = ({ request, cause, origin, library, call, routes, cpuMs }) => ({
  hasRequest: request !== undefined,
  route: request?.route,
  phase: request?.phase,
  isUncertain: request?.uncertain === true,
  topRoute: routes?.[0]?.route,
  function: origin?.function,
  isApproximate: origin?.approximate === true,
  library: library?.package,
  cause,
  call,
  cpuMs
})

/** `spin()` uses a known CPU time. The kernel counts that in ticks, and a block also includes its request's other work. */
const isNearCpuMs = (actualMs, expectedMs) => actualMs > expectedMs * 0.85 - 10 && actualMs < expectedMs * 1.25 + 15

function assertBlocks(t, findings, { name, expected }) {
  const byRoute = (a, b) => String(a.route).localeCompare(b.route)
  const actual = selectBlocks(findings, expected).map(describeBlock).sort(byRoute)
  const complete = expected.map((fields) => ({
    hasRequest: true,
    isUncertain: false,
    ...('function' in fields && { isApproximate: false }),
    ...fields
  }))
  const matched = actual.map((block, index) =>
    Object.fromEntries(
      Object.entries(complete[index] ?? block).map(([key, value]) => {
        const isMatch =
          (key === 'isApproximate' && value === undefined) ||
          (value instanceof RegExp && value.test(block[key])) ||
          (key === 'cpuMs' && isNearCpuMs(block.cpuMs, value))
        return [key, isMatch ? value : block[key]]
      })
    )
  )
  t.strictSame(matched, complete, name, { actual: JSON.stringify(actual) })
}

/** Starts a group's app, and resolves once its sampler runs. */
async function startGroup(t, { fixture, hasTraffic }, setup) {
  const app = await startApp(t, fixture, setup)
  await app.waitForSampler()
  return Object.assign(app, { stopTraffic: hasTraffic ? app.startTraffic() : () => {} })
}

/** Resolves to all findings of a scenario. */
async function runScenario(app, { provoke, expected }) {
  app.clearFindings()
  await provoke(app)
  await waitUntil(
    () => selectBlocks(app.findings, expected).length >= expected.length,
    () => `${expected.length} blocks among ${JSON.stringify(app.findings)}`
  )
  // Findings are reported in order, so a block of our own shows that no more are coming.
  if (expected.length === 0) await app.sendMarker()
  if (expected.some(({ cause }) => cause === 'burst')) await sleep(300)
  return app.findings
}

module.exports = { assertBlocks, runScenario, startGroup }
