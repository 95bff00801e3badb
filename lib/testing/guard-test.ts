// Guards the requests that one callback makes.

import { AsyncLocalStorage } from 'node:async_hooks'
import type { FastifyInstance } from 'fastify'
import { getApp } from '../fastify/plugin'
import { clearTimeout, setTimeout } from '../instrumentation/clock'
import type { Owner } from '../instrumentation/context/owner'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import { LoopwatchError } from '../model/errors'
import type { Finding } from '../model/finding'
import { baselines, openBaseline } from './baseline'
import { Guard } from './guard'
import { addProbe } from './monitor-access'
import { resolveSettings } from './options'
import { muteLog, prepareApp, type Realm } from './prepare'
import { formatReport, takeBaselineNotes } from './report'
import { createDisabledError } from './self-test'
import { isOnSocket } from './test-registry'

export type Outcome<Value> = { value: Value } | { report: string; findings: Finding[] }

/** Keeps an otherwise idle process alive until a pool deadlock can be detected. */
const KEEP_ALIVE_MS = 5000

const enclosingGuards = new AsyncLocalStorage<Guard[]>()
const activeGuards = new Set<Guard>()

export const isUnderTest = (owner: Owner): boolean => [...activeGuards].some((guard) => guard.isChecking(owner))

/** A request on a socket, or a job started outside all guard callbacks, belongs to every guard of the app. */
function isStartedBy(guard: Guard, owner: Owner): boolean {
  const isInside = (candidate: Guard) =>
    candidate.isChecking(getCurrentOwner()) || enclosingGuards.getStore()?.includes(candidate) === true
  return isOnSocket(owner) || isInside(guard) || (!owner.isRequest && ![...activeGuards].some(isInside))
}

function printBaselineNotes(): void {
  const notes = [...baselines.values()].flatMap(takeBaselineNotes)
  if (notes.length > 0) process.stderr.write(`fastify-loopwatch: ${notes.join(' ')}\n`)
}

export async function guardTest<Value>(
  app: FastifyInstance,
  test: () => Value,
  options: unknown,
  realm: Realm
): Promise<Outcome<Awaited<Value>>> {
  muteLog()
  const settings = resolveSettings(realm.process.env, options)
  const baseline = openBaseline(settings)
  if (baseline !== undefined) process.off('exit', printBaselineNotes).on('exit', printBaselineNotes)
  if (getApp(app)?.isWatching !== true) await app.ready()
  const instance = getApp(app)
  if (instance === undefined && app.hasDecorator('loopwatch')) throw createDisabledError()
  if (instance === undefined) throw new LoopwatchError('LOOPWATCH_ERR_NOT_REGISTERED')
  if (!instance.isWatching)
    throw new LoopwatchError(
      'LOOPWATCH_ERR_SELF_TEST',
      'this Fastify instance is closed, or the plugin could not start'
    )
  await prepareApp(app, instance, realm)

  const includesOwner = (owner: Owner): boolean => owner.route.appId === instance.id && isStartedBy(guard, owner)
  const guard = new Guard(settings, { includesOwner }, baseline)
  const deadlock = Promise.withResolvers<undefined>()
  guard.onDeadlock = () => deadlock.resolve(undefined)
  const keepAliveTimer = setTimeout(() => {}, KEEP_ALIVE_MS)
  activeGuards.add(guard)
  let result: { value: Awaited<Value> } | undefined
  try {
    using _probe = addProbe(guard)
    // Awaited inside the context, because `inject()` sends its request when `then` is called.
    const pendingResult = enclosingGuards.run([...(enclosingGuards.getStore() ?? []), guard], async () => ({
      value: await test()
    }))
    result = await Promise.race([pendingResult, deadlock.promise])
    await guard.waitForFindings([instance])
  } finally {
    clearTimeout(keepAliveTimer)
    activeGuards.delete(guard)
  }

  const { problems } = guard
  if (!guard.hasChecked) throw new LoopwatchError('LOOPWATCH_ERR_NOTHING_CHECKED')
  if (settings.updatesBaseline) baseline?.save()
  if (result !== undefined && (problems.isEmpty || settings.updatesBaseline)) return result
  return { report: formatReport(problems, 'assertNoBlocking'), findings: problems.getFindings() }
}
