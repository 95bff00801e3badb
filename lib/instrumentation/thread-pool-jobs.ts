// Tracks the jobs that this thread has submitted to libuv's pool. No API lists them, so they are inferred from async
// resources, some of which never call back.

import asyncHooks, { AsyncResource } from 'node:async_hooks'
import { Readable } from 'node:stream'
import type { JobKind } from '../model/finding'
import { now } from './clock'
import type { ResourceWatcher } from './context/hooks'
import type { Route } from './context/owner'
import { getCurrentOwner } from './context/ownership'
import { captureStack } from './stacks/stack'

export interface PoolJob {
  readonly kind: JobKind
  readonly route: Route
  /** Its index in submission order. */
  sequence: number
  /** When it was first seen pending. A clock read for each job would cost more than the rest of the tracking. */
  seenTime: number | undefined
}

interface TrackedJob extends PoolJob {
  readonly type: string
  /** A resource that is a job only if Node assigns it a callback. Cleared once that is checked. */
  unverifiedResource: object | undefined
}

const JOB_KINDS = new Map<string, JobKind>([
  ['FSREQCALLBACK', 'fs'],
  ['FSREQPROMISE', 'fs'],
  ['FILEHANDLECLOSEREQ', 'fs'],
  ['GETADDRINFOREQWRAP', 'dns'],
  ['GETNAMEINFOREQWRAP', 'dns'],
  ['ZLIB', 'zlib']
])
const NODE_TYPES = new Set(Object.keys(asyncHooks.asyncWrapProviders))
/** An addon chooses its resource types. These indicate that it calls back from its own threads. */
const NON_JOB_TYPE = /thread.?safe|tsfn|deferred|callback.?scope/i
/** Enough to reach `jobPromise` from the `init` hook. */
const WEB_CRYPTO_FRAME_LIMIT = 6

const MAX_JOBS = 100_000
const MIN_VERIFY_SIZE = 1024
/** A callback request of `fs` that is pending this long beside a free thread probably threw before its submission. */
const FS_CALLBACK_TIMEOUT_MS = 1000
/** An addon's resource that is pending this long beside a free thread is probably a listener. */
const ADDON_TIMEOUT_MS = 10_000

function getJobKind(type: string, resource: object): JobKind | undefined {
  if (!NODE_TYPES.has(type)) return resource instanceof AsyncResource || NON_JOB_TYPE.test(type) ? undefined : 'addon'
  return JOB_KINDS.get(type) ?? (type.endsWith('REQUEST') && !type.startsWith('HTTP') ? 'crypto' : undefined)
}

const getTimeoutMs = ({ kind, type }: TrackedJob) =>
  kind === 'addon' ? ADDON_TIMEOUT_MS : type === 'FSREQCALLBACK' ? FS_CALLBACK_TIMEOUT_MS : Infinity

/** Sync crypto calls, and native reads such as those of `fs.openAsBlob()`, create resources with no callback. */
const hasCallback = (resource: object) => 'oncomplete' in resource || 'ondone' in resource

/**
 * A zlib handle runs one job for each chunk, which it holds in `buffer`. It also keeps the chunk after an error and
 * during backpressure: see `processCallback` in Node's lib/zlib.js. Only a symbol links it to its stream.
 */
function hasZlibJob(handle: Record<PropertyKey, unknown> | undefined): boolean {
  if (!handle?.buffer) return false
  const stream = Object.getOwnPropertySymbols(handle)
    .map((symbol) => handle[symbol])
    .find((value) => value instanceof Readable)
  return stream !== undefined && !stream.destroyed && stream.readableLength < stream.readableHighWaterMark
}

export class PoolJobs implements ResourceWatcher {
  nextSequence = 0
  /** Set while the detector submits its probe. */
  isMuted = false
  readonly #onBeforeJob: () => void
  /** By async id, oldest first. */
  readonly #jobs = new Map<number, TrackedJob>()
  /** Each open WebSocket can have one, so they are scanned only on demand. */
  readonly #zlibHandles = new Map<number, PoolJob & { handle: WeakRef<object> }>()
  #seenSequence = 0
  #verifySize = MIN_VERIFY_SIZE

  constructor(onBeforeJob: () => void) {
    this.#onBeforeJob = onBeforeJob
  }

  created(id: number, type: string, resource: object): void {
    const kind = getJobKind(type, resource)
    if (kind === undefined || this.isMuted) return
    if ((kind === 'zlib' ? this.#zlibHandles : this.#jobs).size >= MAX_JOBS) return
    const owner = getCurrentOwner()
    const route = owner.endTime === undefined ? owner.route : owner.getRouteAt(now())
    if (kind === 'zlib') {
      const handle = new WeakRef(resource)
      this.#zlibHandles.set(id, { kind, route, sequence: this.nextSequence++, seenTime: undefined, handle })
      return
    }
    if (this.#jobs.size >= this.#verifySize) this.#verifyJobs()
    const mayBeSync = kind === 'crypto' && !this.#isWebCrypto()
    // A probe before a sync call would start the pool's threads in an app that never uses them.
    if (!mayBeSync) this.#onBeforeJob()
    const unverifiedResource = mayBeSync || type === 'FSREQCALLBACK' ? resource : undefined
    this.#jobs.set(id, { kind, route, sequence: this.nextSequence++, seenTime: undefined, type, unverifiedResource })
  }

  calledBack(id: number): void {
    if (this.#jobs.size > 0 && this.#jobs.delete(id)) return
    const zlibJob = this.#zlibHandles.size > 0 ? this.#zlibHandles.get(id) : undefined
    // The handle's next chunk joins the end of the queue.
    if (zlibJob !== undefined) zlibJob.sequence = this.nextSequence++
  }

  /** Sets `seenTime` on new jobs, and returns the number of pending jobs. */
  markSeen(time: number, includesZlib: boolean): number {
    if (this.#seenSequence !== this.nextSequence) {
      this.#verifyJobs()
      for (const job of this.#jobs.values()) job.seenTime ??= time
      this.#seenSequence = this.nextSequence
    }
    return this.#jobs.size + (includesZlib ? this.#getZlibJobs().length : 0)
  }

  /** Oldest first. */
  getPending(): PoolJob[] {
    this.#verifyJobs()
    return [...this.#jobs.values(), ...this.#getZlibJobs()].sort((a, b) => a.sequence - b.sequence)
  }

  countByKind(): Record<JobKind, number> {
    const counts = { fs: 0, crypto: 0, zlib: 0, dns: 0, addon: 0 }
    for (const { kind } of this.getPending()) counts[kind]++
    return counts
  }

  /** @param time A time at which the pool had a free thread. */
  deleteTimedOut(time: number): void {
    for (const [id, job] of this.#jobs) if (time - (job.seenTime ?? time) > getTimeoutMs(job)) this.#jobs.delete(id)
  }

  deleteCollectedHandles(): void {
    for (const [id, { handle }] of this.#zlibHandles) if (handle.deref() === undefined) this.#zlibHandles.delete(id)
  }

  #getZlibJobs(): PoolJob[] {
    return [...this.#zlibHandles.values()].filter(({ handle }) => hasZlibJob(handle.deref() as Record<string, unknown>))
  }

  /** A Web Crypto job has no callback property, so only its caller distinguishes it from a sync call. */
  #isWebCrypto(): boolean {
    return captureStack(this.created, WEB_CRYPTO_FRAME_LIMIT).some((frame) => frame.function === 'jobPromise')
  }

  #verifyJobs(): void {
    for (const [id, job] of this.#jobs) {
      if (job.unverifiedResource !== undefined && !hasCallback(job.unverifiedResource)) this.#jobs.delete(id)
      job.unverifiedResource = undefined
    }
    this.#verifySize = Math.max(MIN_VERIFY_SIZE, this.#jobs.size * 2)
  }
}
