// undici 8, which includes Node's fetch(). Its channels identify the origin of a request but not its dispatcher, and they
// first publish a request when it leaves a pool's queue. A queued request is visible only as an async resource:
// https://github.com/nodejs/undici, lib/dispatcher/pool-base.js, QueuedRequest.

import { createHook, executionAsyncId } from 'node:async_hooks'
import type { Socket } from 'node:net'
import { reportFailure } from '../../instrumentation/failure'
import type { PoolCheckout } from '../checkout'
import { isInWrappedCall } from '../checkout-recorder'
import { MAX_ENTRIES } from '../checkout-table'
import { ConnectionTable } from './connection-table'
import type { ChannelObserver, ObserverContext } from './observer'

interface UndiciRequest {
  origin: string | URL
  method: string
  upgrade: string | null
  onRequestStart?: unknown
}

interface QueuedRequest {
  resource: { queued?: boolean; opts?: { origin?: string | URL } | null }
  /** Undefined if `watchPool()` tracks the request. */
  checkout: PoolCheckout | undefined
}

const QUEUED_REQUEST_TYPE = 'UNDICI_POOL_QUEUED_REQUEST'

/** Earlier versions dispatch a queued request in the context of another request, which would then be blamed. */
const preservesContext = (request: UndiciRequest) => request.onRequestStart !== undefined

const toPartition = (origin: string | URL) => (typeof origin === 'string' ? origin : origin.origin)

export function observeUndici(context: ObserverContext): ChannelObserver {
  const checkouts = new WeakMap<UndiciRequest, PoolCheckout>()
  const sockets = new ConnectionTable<Socket>()
  /** By async id. */
  const queuedRequests = new Map<number, QueuedRequest>()
  /** By origin. A request that waits while a connection is opening may be waiting for that connection. */
  const connectingCounts = new Map<string, number>()
  let isActive = false

  /** Continues the checkout of the queued request that is being dispatched, or begins one. */
  function getCheckout(caller: Function): PoolCheckout | undefined {
    const queued = queuedRequests.size > 0 ? queuedRequests.get(executionAsyncId()) : undefined
    if (queued === undefined)
      return isInWrappedCall() ? undefined : context.getAutomaticTracker().beginCheckout(caller, 'response')
    queuedRequests.delete(executionAsyncId())
    return queued.checkout
  }

  function onInit(asyncId: number, type: string, _triggerAsyncId: number, resource: object): void {
    if (type !== QUEUED_REQUEST_TYPE || queuedRequests.size >= MAX_ENTRIES) return
    try {
      queuedRequests.set(asyncId, { resource, checkout: getCheckout(onInit) })
    } catch (error) {
      reportFailure(error)
    }
  }

  // Enabled by the first request, so that an application without undici does not pay for it.
  const hook = createHook({ init: onInit, trackPromises: false })
  context.defer(() => hook.disable())

  context.subscribe('undici:request:create', function caller({ request }: { request: UndiciRequest }) {
    if (!preservesContext(request)) return
    if (!isActive) hook.enable()
    isActive = true
    const checkout = getCheckout(caller)
    if (checkout === undefined) return
    // A WebSocket or a tunnel leaves the pool.
    if (request.upgrade || request.method === 'CONNECT') return checkout.ended()
    checkout.partition = toPartition(request.origin)
    checkouts.set(request, checkout)
  })

  context.subscribe('undici:client:sendHeaders', ({ request, socket }: { request: UndiciRequest; socket: Socket }) => {
    const checkout = checkouts.get(request)
    if (checkout === undefined) return
    const partition = checkout.partition as string
    sockets.acquire(socket, checkout, () => ({
      partition,
      limit: Infinity,
      // undici stops reading the socket while the body of a response is not being consumed.
      idleProbe: () => (socket.readableLength > 0 ? socket.bytesRead : undefined),
      isClosed: () => socket.destroyed
    }))
  })

  type RequestMessage = { request: UndiciRequest }
  const onEnd = ({ request }: RequestMessage) => checkouts.get(request)?.ended()
  context.subscribe('undici:request:headers', ({ request }: RequestMessage) => checkouts.get(request)?.transferred())
  context.subscribe('undici:request:trailers', onEnd)
  context.subscribe('undici:request:error', onEnd)

  const countConnections = (delta: number) => (message: { connectParams: { protocol: string; host: string } }) => {
    const origin = `${message.connectParams.protocol}//${message.connectParams.host}`
    const count = (connectingCounts.get(origin) ?? 0) + delta
    if (count > 0) connectingCounts.set(origin, count)
    else connectingCounts.delete(origin)
  }
  context.subscribe('undici:client:beforeConnect', countConnections(1))
  context.subscribe('undici:client:connected', countConnections(-1))
  context.subscribe('undici:client:connectError', countConnections(-1))

  /** The options of `pool.request()` need no origin. It is then certain only if a single origin is in use. */
  function findOnlyOrigin(): string | undefined {
    const origins = new Set(
      context
        .getAutomaticTracker()
        .table.held.toArray()
        .map(({ partition }) => partition)
    )
    return origins.size === 1 ? origins.values().next().value : undefined
  }

  function pollPoolQueues(): void {
    let onlyOrigin: string | undefined | null = null
    for (const [asyncId, { resource, checkout }] of queuedRequests) {
      if (resource.queued !== true) {
        // It was aborted, or its pool was destroyed.
        queuedRequests.delete(asyncId)
        checkout?.ended()
      } else if (checkout !== undefined && checkout.queue === undefined) {
        const origin = resource.opts?.origin
        if (origin === undefined && onlyOrigin === null) onlyOrigin = findOnlyOrigin()
        const partition = origin === undefined ? onlyOrigin : URL.parse(origin)?.origin
        if (partition && !connectingCounts.has(partition)) checkout.queued({ partition })
      }
    }
  }

  return {
    getCounts: () => sockets.getCounts(),
    beat() {
      if (queuedRequests.size > 0) pollPoolQueues()
      if (sockets.size === 0) return
      // A request that has reached a client, and waits although no connection is opening, is in that client's queue.
      for (const checkout of context.getAutomaticTracker().table.waiting.toArray()) {
        const { partition } = checkout
        if (partition !== undefined && !connectingCounts.has(partition)) checkout.queued({ partition })
      }
    },
    tick: () => sockets.removeClosed()
  }
}
