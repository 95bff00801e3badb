// Submits requests and jobs to `protect`. If that fails, they start at once.

import { AsyncResource } from 'node:async_hooks'
import { IncomingMessage } from 'node:http'
import type { FastifyReply, FastifyRequest } from 'fastify'
import { now, setTimeout } from '../instrumentation/clock'
import type { Owner, Route } from '../instrumentation/context/owner'
import { isDisconnected, isUpgrade } from '../instrumentation/context/requests'
import type { Protection } from '../protect/protection'
import type { Task } from '../protect/scheduler'
import { type Done, Rejections } from './protect-rejection'

/** Limit on the bodies that are buffered for waiting requests, which have not been authenticated yet. */
const MAX_BUFFERED_BYTES = 64 * 2 ** 20
const CLOSE_TIMEOUT_MS = 3000
const CLOSE_POLL_INTERVAL_MS = 10

/** A stream counts as answered once it has begun. */
const isAnswered = ({ raw, sent }: FastifyReply) => sent || raw.headersSent || Boolean(isDisconnected(raw))

/** Returns a function that runs a callback in the current async context: the owner, the trace and the app's stores. */
function captureContext(): (callback: () => void) => void {
  const resource = new AsyncResource('loopwatch.protect')
  return (callback) => resource.runInAsyncScope(callback)
}

export class Gate {
  readonly #protection: Protection
  readonly #rejections: Rejections
  /** The replies of waiting requests, each with the number of body bytes that it may buffer. */
  readonly #waiting = new Map<FastifyReply, number>()
  /** Requests that another request or a job made with `inject()`. */
  readonly #nested = new WeakSet<Owner>()
  #bufferedBytes = 0

  constructor(protection: Protection) {
    this.#protection = protection
    this.#rejections = new Rejections(protection)
  }

  /**
   * Called when a request arrives and, with the `operation` option, again with `isNamed`. It waits at one of the two.
   * @param caller On arrival, the owner that was current before the request's own.
   */
  pass(owner: Owner, request: FastifyRequest, reply: FastifyReply, done: Done, isNamed: boolean, caller?: Owner): void {
    const protection = this.#protection
    if (protection.pacer === undefined) return done()
    const admission = protection.runGuarded((pacer) => {
      // A WebSocket's time goes to its messages, which delaying its handshake would not limit.
      if (!protection.isSchedulable(owner.route) || isUpgrade(request.raw)) return undefined
      if (caller?.isOpen && !(request.raw instanceof IncomingMessage)) this.#nested.add(owner)
      const parsingMs = isNamed ? protection.getLoopTime(owner) : undefined
      return pacer.admitRequest(owner.route, parsingMs, () => this.#createTask(owner, reply, done, isNamed))
    })
    if (admission === undefined || admission.action === 'start') return done()
    if (admission.action === 'reject') return done(this.#reject(owner, reply, isNamed, admission.retryAfterMs))
    this.#waiting.set(reply, protection.runGuarded(() => this.#bufferBody(reply)) ?? 0)
    reply.raw.once('close', () => {
      this.#release(reply)
      // A reply that was sent while the request waited, as on `handlerTimeout`, was not abandoned by its client.
      admission.cancel(!reply.sent)
    })
  }

  /** Calls `start` now, or when the job is dispatched. */
  run<Result>(route: Route, start: () => Promise<Result>): Promise<Result> {
    const { promise, resolve } = Promise.withResolvers<Result>()
    const runInContext = captureContext()
    let isFinished = false
    const task: Task = {
      start: () => runInContext(() => resolve(start().finally(() => (isFinished = true)))),
      isFinished: () => isFinished
    }
    if (this.#protection.runGuarded((pacer) => pacer.admitJob(route, task))?.action !== 'wait') task.start()
    return promise
  }

  /** Starts all waiting requests, and calls `done` when they are answered: Fastify may destroy their connections next. */
  close(done: () => void): void {
    const replies = [...this.#waiting.keys()]
    this.#protection.stop()
    // `pluginTimeout` applies to `preClose` hooks. The poll timer is always due before it, however long the loop blocks.
    const pluginTimeoutMs = replies[0]?.server.initialConfig.pluginTimeout || Infinity
    const deadline = now() + Math.min(CLOSE_TIMEOUT_MS, pluginTimeoutMs / 2)
    const poll = (): void => {
      if (replies.every(isAnswered) || now() >= deadline) done()
      else setTimeout(poll, CLOSE_POLL_INTERVAL_MS)
    }
    poll()
  }

  #createTask(owner: Owner, reply: FastifyReply, done: Done, isNamed: boolean): Task {
    const runInContext = captureContext()
    const resume = (callback: () => void) => {
      this.#release(reply)
      // A pipelined response has no socket yet, so it emits no `close` when its client disconnects.
      if (!isDisconnected(reply.raw)) runInContext(callback)
    }
    const reject = (retryAfterMs: number) => resume(() => done(this.#reject(owner, reply, isNamed, retryAfterMs)))
    return {
      start: () => resume(done),
      // Rejecting a nested request would fail a caller that has already been admitted.
      reject: this.#nested.has(owner) ? undefined : reject,
      isFinished: () => isAnswered(reply)
    }
  }

  #reject(owner: Owner, reply: FastifyReply, isNamed: boolean, retryAfterMs: number): Error | undefined {
    const stage = isNamed ? 'preValidation' : 'onRequest'
    return this.#protection.runGuarded(() => this.#rejections.reject(owner, reply, stage, retryAfterMs))
  }

  /**
   * Node stops reading a socket once the request's buffer is full, and so misses the disconnect that follows the body.
   * `read(size)` raises that buffer's limit to `size`, and consumes nothing while less is buffered. Returns the body's size.
   */
  #bufferBody({ request, raw: response }: FastifyReply): number {
    const { raw, headers } = request
    if (!(raw instanceof IncomingMessage) || raw.complete || raw.readableFlowing !== null) return 0
    const isChunked = headers['transfer-encoding'] !== undefined
    const size = isChunked ? request.routeOptions.bodyLimit : Number(headers['content-length'] ?? 0)
    if (size < raw.readableHighWaterMark || size < raw.readableLength) return 0
    if (this.#bufferedBytes + size > MAX_BUFFERED_BYTES) return 0
    raw.read(size + 1)
    // Node discards an unused body only if `read()` was never called.
    response.once('finish', () => raw.readableFlowing === null && raw.resume())
    this.#bufferedBytes += size
    return size
  }

  #release(reply: FastifyReply): void {
    this.#bufferedBytes -= this.#waiting.get(reply) ?? 0
    this.#waiting.delete(reply)
  }
}
