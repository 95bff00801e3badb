// Gives each request its owner.

import type { FastifyReply, FastifyRequest } from 'fastify'
import { assignConnection } from '../instrumentation/context/connections'
import { type Context, Owner } from '../instrumentation/context/owner'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import { isUpgrade } from '../instrumentation/context/requests'
import { captureTrace } from '../instrumentation/context/trace'
import { runSafely } from '../instrumentation/failure'
import { createEventBinder } from '../instrumentation/patches/own-events'
import type { App } from '../runtime/app'
import type { Monitor } from '../runtime/monitor'
import { insertRouteHook } from './internals'
import { nameOperation } from './operations'
import type { Gate } from './protect'
import type { RouteTable } from './routes'

export const kContext = Symbol('loopwatch.context')
type WatchedRequest = FastifyRequest & { [kContext]?: Context | null }

/** With `requestIdHeader`, a client chooses the id. */
const MAX_ID_CHARS = 128

export const getOwner = (request: object): Owner | undefined => (request as WatchedRequest)?.[kContext]?.owner

/** Links a request to its server span, if it has just got one. */
export function linkSpan(monitor: Monitor, owner: Owner, request: FastifyRequest, isInOwnContext: boolean): void {
  if (!captureTrace(owner, request, isInOwnContext)) return
  const endSpan = () => runSafely(() => monitor.endSpan(owner))
  // Ahead of the listeners that end the span.
  owner.response?.prependListener('finish', endSpan).prependListener('close', endSpan)
}

/** @fastify/otel starts its span after our first hook, and ends it in its last `onSend` hook. */
export function followFastifyOtel(monitor: Monitor, request: FastifyRequest): void {
  if (!('opentelemetry' in request)) return
  const createHook = (listener: (owner: Owner, request: FastifyRequest) => void) =>
    function loopwatch(current: FastifyRequest, ...args: unknown[]) {
      const owner = getOwner(current)
      if (owner !== undefined) runSafely(() => listener(owner, current))
      ;(args.at(-1) as () => void)()
    }
  // The timekeeper needs the trace's ids before a later hook can hang.
  const onSpanStart = createHook((owner, current) => {
    linkSpan(monitor, owner, current, false)
    monitor.recorder.split()
  })
  insertRouteHook(request, 'onRequest', 'after', 'startRequestSpanHook', onSpanStart)
  insertRouteHook(
    request,
    'onSend',
    'before',
    'finalizeResponseSpanHook',
    createHook((owner) => monitor.endSpan(owner))
  )
}

/** The body is parsed by now, so validation and the later hooks run under the operation's name too. */
export const createOperationHook = (app: App, gate: Gate) =>
  function loopwatch(request: FastifyRequest, reply: FastifyReply, done: () => void): void {
    const owner = getOwner(request)
    if (owner?.route.appId !== app.id) return done()
    runSafely(() => nameOperation(app, request, owner, false))
    gate.pass(owner, request, reply, done, true)
  }

export function createRequestHook(monitor: Monitor, app: App, routes: RouteTable, gate: Gate) {
  const { recorder } = monitor
  const bindEvents = createEventBinder(recorder)

  function openRequest(request: WatchedRequest, { raw: response }: FastifyReply): Owner {
    const { raw, id } = request
    const requestId = typeof id === 'string' && id.length <= MAX_ID_CHARS ? id : String(id).slice(0, MAX_ID_CHARS)
    const route = routes.getRoute(request)
    const { method } = route.name
    const owner = new Owner(route, requestId, response)
    request[kContext] = owner.context
    monitor.open(owner)
    linkSpan(monitor, owner, request, true)
    if (method !== 'GET' && method !== 'HEAD') bindEvents(raw, owner)
    // A pipelined reply has no socket until the one before it has finished.
    if (response.socket === null) bindEvents(response, owner)
    if (isUpgrade(raw)) assignConnection(raw.socket, owner)
    return owner
  }

  return function loopwatch(request: WatchedRequest, reply: FastifyReply, done: () => void): void {
    let owner: Owner | undefined
    try {
      if (app.isWatching && !request[kContext]) owner = openRequest(request, reply)
    } catch (error) {
      app.logFailure(error)
    }
    if (owner === undefined) done()
    else if (app.protection.pacer === undefined) recorder.runRequest(owner, done)
    else recorder.runRequest(owner, gate.pass.bind(gate, owner, request, reply, done, false, getCurrentOwner()))
  }
}
