// Follows each request through its handler, by Fastify's diagnostics channel.

import { tracingChannel } from 'node:diagnostics_channel'
import type { FastifyRequest } from 'fastify'
import type { Owner } from '../instrumentation/context/owner'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import { reportFailure } from '../instrumentation/failure'
import type { Monitor } from '../runtime/monitor'
import { nameOperation } from './operations'
import { getOwner, linkSpan } from './requests'

type HandlerEvent = { request: FastifyRequest }

const { start, end, asyncEnd } = tracingChannel('fastify.request.handler')

// Node turns what a subscriber throws into an uncaught exception. Each has its own `try`, as V8 would not inline them
// into a shared wrapper.
export function watchHandlers(monitor: Monitor): Disposable {
  const { recorder, apps } = monitor
  /** Handlers that were reached from another owner's callback, as when a hook calls `done` from a shared queue. */
  const reentered: { event: unknown; scope: Disposable }[] = []

  function onStart(event: unknown): void {
    try {
      const { request } = event as HandlerEvent
      const owner = getOwner(request)
      if (owner === undefined) return
      const isInOwnContext = owner === getCurrentOwner()
      // In another owner's callback, the active span is that owner's.
      linkSpan(monitor, owner, request, isInOwnContext)
      if (!isInOwnContext) reenter(event, owner)
      const app = apps.hasOperations ? apps.get(owner.route.appId) : undefined
      if (app !== undefined) nameOperation(app, request, owner, true)
      recorder.beginHandler(owner)
    } catch (error) {
      reportFailure(error)
    }
  }

  /** Few apps ever do this, so the others do not pay for a subscription to `end`. */
  function reenter(event: unknown, owner: Owner): void {
    if (reentered.push({ event, scope: recorder.enter(owner) }) === 1) end.subscribe(onEnd)
  }

  function onEnd(event: unknown): void {
    if (reentered.at(-1)?.event !== event) return
    reentered.pop()?.scope[Symbol.dispose]()
    if (reentered.length === 0) end.unsubscribe(onEnd)
  }

  function onAsyncEnd(event: unknown): void {
    try {
      const owner = getOwner((event as HandlerEvent).request)
      if (owner !== undefined) recorder.endHandler(owner)
    } catch (error) {
      reportFailure(error)
    }
  }

  start.subscribe(onStart)
  asyncEnd.subscribe(onAsyncEnd)
  return {
    [Symbol.dispose]() {
      start.unsubscribe(onStart)
      end.unsubscribe(onEnd)
      asyncEnd.unsubscribe(onAsyncEnd)
    }
  }
}
