import type { EventEmitter } from 'node:events'
import { LoopwatchError } from '../model/errors'

/** A queue for connections that are all in use. It is read at report time, so `limit` may change until then. */
export interface Queue {
  /** Only holders in this partition, or in one below it (`partition/child`), delay the queue. Default: all holders. */
  readonly partition?: string | undefined
  /** Default: the peak number of holders during the wait. */
  readonly limit?: number | undefined
}

/** Returns undefined while the connection is in use, and otherwise a counter that changes whenever it is used. */
export type IdleProbe = () => number | undefined

/** One wait for a connection, and the hold that follows. A repeated or late call has no effect. */
export interface Checkout {
  /** The wait is for a holder to release. Needed only where `counts()` cannot provide the limit. */
  queued(queue: Queue): void
  /** The wait has ended, and the hold begins. */
  acquired(idleProbe?: IdleProbe): void
  /** The connection was released, or the wait has failed. */
  ended(): void
  /** From now on the application, not the library, is responsible for the release. */
  transferred(): void
  /** Attributes the callbacks of `socket`, such as row parsing, to the holder until the release. */
  assignSocket(socket: EventEmitter): void
  /** Runs `callback` in the holder's context, whichever context the pool calls it from. */
  runAsHolder<Result>(callback: () => Result): Result
}

/**
 * Who releases the connection: the `app`, the `library` (after a single query), or the library until `transferred()`
 * (an HTTP request whose `response` the application must consume).
 */
export type Releaser = 'app' | 'library' | 'response'

export interface AskOptions {
  /** The function that the application called. Its call site is the reported line. */
  caller?: Function
  /** Default: `app`. */
  returnedBy?: Releaser
  /** The part of the pool that `partitionLimit` applies to, such as an origin. It never appears in any output. */
  partition?: string
}

/** Call it when the application requests a connection, before the pool responds. */
export type Ask = (options?: AskOptions) => Checkout

export interface PoolReading {
  /** `Infinity` if there is no limit. */
  limit: number
  /** The limit of each partition, such as an HTTP agent's limit per origin. */
  partitionLimit?: number
  idle?: number
  /** Accounts for connections that were acquired before the pool was watched. */
  used?: number
}

export interface PoolAdapter {
  counts(): PoolReading
  /** Called once. It may return a function that reverts its changes when the application closes. */
  observe(ask: Ask): (() => void) | void
}

/** Receives an internal error that must not reach the application. It must not throw. */
export type OnFailure = (error: unknown) => void

export type Undo = () => void

export interface LibraryAdapter {
  /** For a pool that is observed through diagnostics channels: the key that its channel observer looks up. */
  channelKey?: object | string
  counts(): PoolReading
  /** Yields the undo of each change as it is made, so that all can be reverted if a later change fails. */
  observe?(ask: Ask, onFailure: OnFailure): Iterable<Undo>
}

/** Libraries are identified by their shape, so that none of them is a dependency. */
export interface Library {
  name: string
  /** Returns undefined for another library's pool, and throws for a pool of its own that it would miscount. */
  createAdapter(pool: object): LibraryAdapter | undefined
}

export const hasMethods = (target: unknown, ...names: string[]): boolean =>
  names.every((name) => typeof (target as Record<string, unknown> | undefined)?.[name] === 'function')

export const createCannotWatchError = (reason: string) => new LoopwatchError('LOOPWATCH_ERR_CANNOT_WATCH_POOL', reason)
