// Verifies with a synthetic request that the monitor detects each kind of violation.

import { existsSync } from 'node:fs'
import { runInThisContext } from 'node:vm'
import { now } from '../instrumentation/clock'
import { Owner, type Route } from '../instrumentation/context/owner'
import { LoopwatchError } from '../model/errors'
import type { Finding } from '../model/finding'
import { App } from '../runtime/app'
import { monitor } from '../runtime/monitor'
import { Guard } from './guard'
import { addProbe, waitForMonitor } from './monitor-access'
import { pollUntil } from './poll'

const ROUTE = { method: 'GET', route: '/self-test' }
const BUDGET_MS = 2
/** CPU time has tick granularity, and a loaded machine may not schedule the thread during a short attempt. */
const CPU_DURATIONS_MS = [10, 20, 40, 80, 160, 320, 640, 1280]
const THREAD_START_TIMEOUT_MS = 3000
/** The ids of real requests are positive. */
const SELF_TEST_OWNER_ID = -1
const DAY_MS = 86_400_000

// Bound at load time, like an app's imports, to verify that calls through such bindings are detected.
const boundExistsSync = existsSync
/** Calls from this package are ignored, so this function has a file name that counts as app code. */
const callAsApp: (call: Function, ...args: unknown[]) => void = runInThisContext(
  '(call, ...args) => { call(...args) }',
  {
    filename: 'fastify-loopwatch/self-test'
  }
)

/** Keeps the synthetic request out of all reporters. */
class SilentApp extends App {
  override accepts(): boolean {
    return false
  }
}

let silentApp: App | undefined

/** Never closed, so that the watchdog threads keep running and no later test waits for them to start. */
const getSilentApp = () =>
  (silentApp ??= monitor.add({}, { logger: undefined, requestIdKey: '', countConnections: () => 0 }, SilentApp))

let route: Route | undefined

/** @param budgetMs A run that exceeds it waits at least one heartbeat for its samples. */
async function collectFindings(budgetMs: number, work: () => void): Promise<Finding[]> {
  route ??= getSilentApp().createRoute(ROUTE, DAY_MS)
  const owner = new Owner(route, 'self-test')
  owner.id = SELF_TEST_OWNER_ID
  const guard = new Guard({ budgetMs }, { includesOwner: (other) => other === owner })
  guard.onBegin(owner)
  using _probe = addProbe(guard)
  // Run after an await, to verify context propagation too.
  await monitor.recorder.runAs(owner, () => Promise.resolve().then(work))
  await waitForMonitor()
  return guard.problems.getFindings()
}

const createSelfTestError = (reason: string) => new LoopwatchError('LOOPWATCH_ERR_SELF_TEST', reason)

export const createDisabledError = (): Error =>
  createSelfTestError('the plugin is disabled by its `enabled` option or LOOPWATCH_ENABLED')

/** @param atomics The `Atomics` of the test's realm. */
export async function verifySyncCallDetection(atomics: Atomics): Promise<void> {
  const findings = await collectFindings(DAY_MS, () => {
    callAsApp(boundExistsSync, __filename)
    callAsApp(atomics.wait, new Int32Array(new SharedArrayBuffer(4)), 0, 1, 0)
  })
  const hasDetected = (call: string) => findings.some((finding) => finding.call === call)
  const hint = process.permission === undefined ? '' : ", which Node's permission model hides. Run tests without it"
  if (!hasDetected('fs.existsSync')) throw createSelfTestError(`it did not detect a call of fs.existsSync${hint}`)
  if (!hasDetected('Atomics.wait'))
    throw createSelfTestError('it did not detect a call of Atomics.wait, which may be frozen or mocked')
}

async function detectSyntheticBlock(): Promise<void> {
  const startTime = now()
  await pollUntil(() => monitor.watchdog?.hasPostedUntil(startTime) !== false, THREAD_START_TIMEOUT_MS)
  for (const ms of CPU_DURATIONS_MS) {
    const findings = await collectFindings(BUDGET_MS, () => {
      for (const deadline = now() + ms; now() < deadline;);
    })
    if (findings.some(({ cause }) => cause === 'cpu')) return
  }
  throw createSelfTestError(`it did not detect ${CPU_DURATIONS_MS.at(-1)} ms of CPU work`)
}

let blockVerification: Promise<void> | undefined

/** The result is cached per process, unless it is a failure. */
export function verifyBlockDetection(): Promise<void> {
  blockVerification ??= detectSyntheticBlock().catch((error: unknown) => {
    blockVerification = undefined
    throw error
  })
  return blockVerification
}
