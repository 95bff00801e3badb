// Gives each method of each Fastify route its Route.

import { METHODS } from 'node:http'
import type { FastifyRequest, RouteOptions } from 'fastify'
import type { Route } from '../instrumentation/context/owner'
import { runSafely } from '../instrumentation/failure'
import { markStack, readStack, type StackMark } from '../instrumentation/stacks/stack'
import { ANONYMOUS, getPackageName, isAppFrame, isOwnFrame } from '../model/frames'
import { checkRouteOptions } from '../model/options'
import { Stage } from '../model/stage'
import type { RouteDeclaration } from '../model/stall-trace'
import type { App } from '../runtime/app'

/** HTTP/2 lets a client make up methods. */
const KNOWN_METHODS = new Set(METHODS)
/** From `onRoute` up to the app's call of `get()` or `route()`. */
const DECLARATION_FRAME_LIMIT = 8
const HOOKS_BY_STAGE = {
  [Stage.BeforeHandler]: ['onRequest', 'preParsing', 'preValidation', 'preHandler'],
  [Stage.AfterHandler]: ['preSerialization', 'onSend']
} as const

function getFunctionNames(options: RouteOptions): RouteDeclaration['functionNames'] {
  const names: RouteDeclaration['functionNames'] = { [Stage.Handler]: options.handler.name || ANONYMOUS }
  for (const stage of [Stage.BeforeHandler, Stage.AfterHandler] as const) {
    const hooks = HOOKS_BY_STAGE[stage].flatMap((name): Function | Function[] => options[name] ?? [])
    if (hooks.length > 0) names[stage] = (hooks.length === 1 && hooks[0]?.name) || ANONYMOUS
  }
  return names
}

export class RouteTable {
  readonly #app: App
  readonly #onCreate: (request: FastifyRequest) => void
  /** By `routeOptions.config`, which is one object for all requests of a route. */
  readonly #routes = new Map<object, Route[]>()
  /** By method and URL. Absent for routes that differ only in their constraints. */
  readonly #declarations = new Map<
    string,
    { mark: StackMark; functionNames: RouteDeclaration['functionNames'] } | undefined
  >()

  /** @param onCreate Called with the first request of each route. */
  constructor(app: App, onCreate: (request: FastifyRequest) => void) {
    this.#app = app
    this.#onCreate = onCreate
  }

  /** Call it from `onRoute`, while the declaration is on the stack. */
  declare(options: RouteOptions): void {
    const declaration = {
      mark: markStack(this.declare, DECLARATION_FRAME_LIMIT),
      functionNames: getFunctionNames(options)
    }
    for (const key of [options.method].flat().map((method) => `${method} ${options.url}`))
      this.#declarations.set(key, this.#declarations.has(key) ? undefined : declaration)
  }

  getRoute(request: FastifyRequest): Route {
    const routes = this.#routes.get(request.routeOptions.config)
    return routes?.[0]?.name.method === request.method ? routes[0] : this.#findRoute(request)
  }

  #findRoute(request: FastifyRequest): Route {
    const { url, config } = request.routeOptions
    const method = KNOWN_METHODS.has(request.method) ? request.method : '_OTHER'
    const routes = this.#routes.getOrInsertComputed(config, () => [])
    const known = routes.find(({ name }) => name.method === method)
    if (known !== undefined) return known
    const app = this.#app
    // `onRoute` has rejected bad options, except for routes that were declared before the plugin.
    const options = runSafely(() => checkRouteOptions(config?.loopwatch), undefined, app.logFailure)
    const route = app.createRoute({ method, ...(url !== undefined && { route: url }) }, options?.thresholdMs)
    route.declaration = this.#readDeclaration(`${method} ${url}`)
    if (options?.protect === false) app.protection.exempt.add(route)
    if (routes.push(route) === 1) this.#onCreate(request)
    return route
  }

  /** A route that a framework declared for the app has none: its handler is the framework's. */
  #readDeclaration(key: string): RouteDeclaration | undefined {
    const { mark, functionNames } = this.#declarations.get(key) ?? {}
    const stack = mark ? readStack(mark, false) : []
    // In a bundle, our frames and Fastify's cannot be told from the app's.
    const frame =
      stack[0] && isOwnFrame(stack[0]) && stack.find((each) => !isOwnFrame(each) && getPackageName(each) !== 'fastify')
    return frame && functionNames && isAppFrame(frame) ? { frame, functionNames } : undefined
  }
}
