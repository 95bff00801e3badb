// What Fastify offers no public way to do. Each use falls back on the public API should Fastify change.

import type { Server } from 'node:net'
import type { FastifyInstance, FastifyRequest, onRequestHookHandler } from 'fastify'

function findSymbol(target: object, description: string): symbol | undefined {
  return Object.getOwnPropertySymbols(target).find((symbol) => symbol.description === description)
}

function readPrivate(app: object | null, description: string): object | undefined {
  if (app === null) return undefined
  const symbol = findSymbol(app, description)
  return symbol === undefined ? readPrivate(Object.getPrototypeOf(app), description) : Reflect.get(app, symbol)
}

/** Hooks that were added before us must run as their request too. It also spares the span that @fastify/otel gives each hook. */
export function addFirstHook(
  app: FastifyInstance,
  name: 'onRequest' | 'preValidation',
  hook: onRequestHookHandler
): void {
  const hooks = (readPrivate(app, 'fastify.hooks') as Record<string, unknown> | undefined)?.[name]
  const children = readPrivate(app, 'fastify.children')
  if (!Array.isArray(hooks) || !Array.isArray(children)) {
    app.addHook(name as 'onRequest', hook)
    return
  }
  hooks.unshift(hook)
  for (const child of children) addFirstHook(child, name, hook)
}

/** When any `onReady` hook times out, Fastify names the last one. Ours takes the name of the one that it displaces. */
export function addReadyHook(app: FastifyInstance, work: () => void): void {
  const hooks = (readPrivate(app, 'fastify.hooks') as { onReady?: Function[] } | undefined)?.onReady
  const hook = (done: () => void) => {
    work()
    done()
  }
  app.addHook('onReady', Object.defineProperty(hook, 'name', { value: hooks?.at(-1)?.name ?? 'loopwatch' }))
}

/** The hooks of this request's route, which Fastify has already collected from its scopes. */
export const getRouteContext = (request: FastifyRequest): object => readPrivate(request, 'fastify.context') ?? {}

/** Adds a hook to this request's route, beside the hook whose name ends in `neighbourName`, if the route has one. */
export function insertRouteHook(
  request: FastifyRequest,
  type: 'onRequest' | 'onSend',
  side: 'before' | 'after',
  neighbourName: string,
  hook: Function
): void {
  const hooks = (getRouteContext(request) as Record<string, Function[] | undefined>)[type]
  const index = hooks?.findIndex(({ name }) => name.endsWith(neighbourName)) ?? -1
  if (index >= 0) hooks?.splice(side === 'after' ? index + 1 : index, 0, hook)
}

/** Listening on `localhost` starts a second server for the other address family. `getConnections` is async. */
export function countConnections(app: FastifyInstance): number {
  const others = (readPrivate(app, 'fastify.serverBindings') ?? []) as Server[]
  return [app.server, ...others].reduce(
    (sum, server) => sum + ((server as { _connections?: number })._connections ?? 0),
    0
  )
}

export function getRequestIdKey(app: FastifyInstance): string {
  const controller = readPrivate(app, 'fastify.logController') as { requestIdLogLabel?: string } | undefined
  return controller?.requestIdLogLabel ?? app.initialConfig.requestIdLogLabel ?? 'reqId'
}
