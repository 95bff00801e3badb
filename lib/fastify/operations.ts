import type { FastifyRequest } from 'fastify'
import type { Owner } from '../instrumentation/context/owner'
import { runSafely } from '../instrumentation/failure'
import type { App } from '../runtime/app'

const ignore = () => {}

/**
 * Asks the `operation` option for the request's name, unless it has one.
 * @param isLastChance Before it, the callback may throw because it needs what a later hook adds.
 */
export function nameOperation(app: App, request: FastifyRequest, owner: Owner, isLastChance: boolean): void {
  const { operation } = app.settings
  if (operation === undefined || owner.route.base !== undefined) return
  const name: unknown = runSafely(() => operation(request), 'operation', isLastChance ? app.logFailure : ignore)
  if (typeof name !== 'string' || name === '') return
  owner.route = app.operations.getRoute(owner.route, name)
  app.recorder.split()
}
