// Sends the 503 after the app's `onRequest` hooks and that of @fastify/cors, so that it has their headers.

import type { FastifyReply, FastifyRequest } from 'fastify'
import { now } from '../instrumentation/clock'
import type { Owner, Route } from '../instrumentation/context/owner'
import { LoopwatchError } from '../model/errors'
import type { Protection } from '../protect/protection'
import { getRouteContext } from './internals'

export type Done = (error?: Error) => void

const STAGES = ['onRequest', 'preParsing', 'preValidation', 'preHandler'] as const
type Stage = (typeof STAGES)[number]

/** After this many consecutive rejections whose hooks blocked, the route's rejections skip the hooks for `SKIP_HOOKS_MS`. */
const MAX_BLOCKING_REJECTIONS = 3
const SKIP_HOOKS_MS = 10_000

/**
 * Appends `hook` to the request's route, in the stage of @fastify/cors or else in `onRequest`. Fastify has no public way
 * to run a hook after those that are added later. Returns whether a request at the start of `currentStage` will reach it.
 */
function addHookAfterCors(request: FastifyRequest, currentStage: Stage, hook: Function): boolean {
  const context = getRouteContext(request) as Partial<Record<Stage, Function[] | null>>
  const stage = STAGES.findLast((stage) => context[stage]?.some(({ name }) => name.endsWith('handleCors'))) ?? STAGES[0]
  const hooks = context[stage]
  if (!Array.isArray(hooks) || STAGES.indexOf(stage) < STAGES.indexOf(currentStage)) return false
  // Appending shifts no index under a request that is iterating over the hooks.
  if (!hooks.includes(hook)) hooks.push(hook)
  return true
}

function createBusyError(reply: FastifyReply, retryAfterMs: number): Error {
  const headers = { 'retry-after': String(Math.max(1, Math.ceil(retryAfterMs / 1000))) }
  reply.code(503).headers(headers)
  return Object.assign(new LoopwatchError('LOOPWATCH_ERR_BUSY'), { statusCode: 503, headers })
}

export class Rejections {
  readonly #protection: Protection
  readonly #pending = new WeakMap<FastifyRequest, { owner: Owner; retryAfterMs: number; loopMs: number }>()
  readonly #blocking = new Map<Route, { count: number; time: number }>()

  constructor(protection: Protection) {
    this.#protection = protection
  }

  /** Returns the error to pass to the current hook's callback, or undefined if a later hook will raise it. */
  reject(owner: Owner, reply: FastifyReply, stage: Stage, retryAfterMs: number): Error | undefined {
    const loopMs = this.#protection.getLoopTime(owner)
    owner.route = this.#protection.getRejectionRoute(owner.route)
    const { count = 0, time = 0 } = this.#blocking.get(owner.route) ?? {}
    const skipsHooks = count >= MAX_BLOCKING_REJECTIONS && now() - time < SKIP_HOOKS_MS
    if (skipsHooks || !addHookAfterCors(reply.request, stage, this.#hook)) return createBusyError(reply, retryAfterMs)
    this.#pending.set(reply.request, { owner, retryAfterMs, loopMs })
    return undefined
  }

  /** The callback is the last argument: a `preParsing` hook receives the payload before it. */
  readonly #hook = (request: FastifyRequest, reply: FastifyReply, third: unknown, fourth?: unknown): void => {
    const [pending, done] = [this.#pending.get(request), (fourth ?? third) as Done]
    if (pending === undefined) return done()
    const { owner, retryAfterMs, loopMs } = pending
    const hasBlocked = this.#protection.getLoopTime(owner) - loopMs > owner.route.thresholdMs
    const count = hasBlocked ? (this.#blocking.get(owner.route)?.count ?? 0) + 1 : 0
    this.#blocking.set(owner.route, { count, time: now() })
    done(createBusyError(reply, retryAfterMs))
  }
}
