import type { FastifyInstance, RawServerBase } from 'fastify'
import { LoopwatchError } from '../model/errors'
import type { Finding } from '../model/finding'
import { loadGuards } from './load'
import type { GuardOptions } from './options'

export type { AllowRule } from '../model/allow-rule'
export type { Finding, GuardOptions }

/** The rejection of `assertNoBlocking` when a request or job has a violation. */
export interface BlockedError extends Error {
  code: 'LOOPWATCH_ERR_BLOCKED'
  /** One finding per route and source line. */
  findings: Finding[]
}

/** A Fastify instance with any server, logger and type provider. */
export type App = Pick<FastifyInstance<RawServerBase>, 'version' | 'printRoutes'>

const { guardTest, prepareRealm } = loadGuards()
prepareRealm(globalThis)

/**
 * Runs `test`, and rejects if a request or job of `app` made a sync call, used more CPU than its budget, leaked a
 * pooled connection or deadlocked a pool, or if there was none to check. Otherwise resolves to the callback's value.
 */
export async function assertNoBlocking<Value>(
  app: App,
  test: () => Value,
  options?: GuardOptions
): Promise<Awaited<Value>> {
  if (typeof app?.printRoutes !== 'function')
    throw new LoopwatchError('LOOPWATCH_ERR_INVALID_ARGUMENT', 'first', 'assertNoBlocking', 'a Fastify instance')
  if (typeof test !== 'function')
    throw new LoopwatchError(
      'LOOPWATCH_ERR_INVALID_ARGUMENT',
      'second',
      'assertNoBlocking',
      "a function, such as () => app.inject('/')"
    )
  const outcome = await guardTest(app as FastifyInstance, test, options, globalThis)
  if ('value' in outcome) return outcome.value
  // Created in the test's realm for `instanceof`. `findings` is non-enumerable, so runners print only the message.
  const error = new LoopwatchError('LOOPWATCH_ERR_BLOCKED', outcome.report)
  throw Object.defineProperty(error, 'findings', { value: outcome.findings })
}
