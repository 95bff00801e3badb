// Measures the queue time of libuv's pool with a trivial job, the probe, and samples the running jobs while it waits.
// A job counts as pending only just after the loop has polled, so a busy loop is not mistaken for a queue.

import crypto from 'node:crypto'
import { availableParallelism } from 'node:os'
import { createFinding } from '../analysis/create-finding'
import { getLookupLimit, getRunningJobs, getThreadPoolAdvice } from '../analysis/thread-use'
import { ThreadWait } from '../analysis/thread-wait'
import { setImmediate } from '../instrumentation/clock'
import type { ResourceWatcher } from '../instrumentation/context/hooks'
import { runSafely } from '../instrumentation/failure'
import { RollingHistogram } from '../instrumentation/rolling-histogram'
import { type PoolJob, PoolJobs } from '../instrumentation/thread-pool-jobs'
import type { ThreadPoolSnapshot } from '../model/snapshot'
import type { Detector, Emit } from './detector'

// Bound at load, so that the probe never calls a test's mock.
const { randomFill } = crypto

const PROBE_INTERVAL_MS = 50
const REPORT_INTERVAL_MS = 1000
/** Bounds the histogram records for one wait. */
const MAX_PROBE_WEIGHT = 200
const probeBuffer = new Uint8Array(1)

export interface ThreadPoolDependencies {
  now(): number
  /** The loop's total idle time. */
  getIdleMs(): number
  toEpochTime(time: number): number
  countInFlight(): number
  /** Exact only after the pool has started. */
  readPoolSize(): number
  addResourceWatcher(watcher: ResourceWatcher): Disposable
}

interface Probe {
  wait: ThreadWait
  /** Jobs with a lower sequence number are ahead of the probe. */
  sequence: number
  /** The loop's idle time when the probe was last seen pending. */
  idleMs: number
}

export class ThreadPool implements Detector {
  readonly #dependencies: ThreadPoolDependencies
  readonly #emit: Emit
  readonly #jobs = new PoolJobs(() => this.#isProbeDue && this.#submitProbe())
  readonly #subscription: Disposable
  readonly #waitHistogram = new RollingHistogram()
  #startedSize: number | undefined
  #probe: Probe | undefined
  #probeTime = -Infinity
  #isProbeDue = true
  /** The sequence of the last completed probe. Every job with a lower one has started. */
  #startedSequence = 0
  /** The wait of the oldest DNS lookup that is queued behind the lookup limit. */
  #lookupWait: ThreadWait | undefined
  #longestWait: ThreadWait | undefined
  #nextReportTime = -Infinity
  #lastTickWaitMs = 0

  constructor(dependencies: ThreadPoolDependencies, emit: Emit) {
    this.#dependencies = dependencies
    this.#emit = emit
    this.#subscription = dependencies.addResourceWatcher(this.#jobs)
  }

  /** The longest wait of the last second, including one in progress. */
  get recentWaitMs(): number {
    return Math.max(this.#lastTickWaitMs, this.#probe?.wait.ms ?? 0, this.#lookupWait?.ms ?? 0)
  }

  get #size(): number {
    return this.#startedSize ?? this.#dependencies.readPoolSize()
  }

  beat({ end }: { end: number }): boolean {
    if (this.#longestWait?.isStarved && end >= this.#nextReportTime) this.#reportWait(this.#longestWait, end)
    const hadProbe = this.#probe !== undefined
    this.#isProbeDue = !hadProbe && end - this.#probeTime >= PROBE_INTERVAL_MS
    const jobCount = this.#jobs.markSeen(end, this.#isProbeDue)
    const hasNewBurst = jobCount >= (this.#startedSize ?? 0) && this.#jobs.nextSequence > this.#startedSequence
    if (!hadProbe && jobCount > 0 && (hasNewBurst || this.#isProbeDue)) this.#submitProbe()
    const mayHaveQueue =
      hadProbe || this.#lookupWait !== undefined || (jobCount > 0 && jobCount > getLookupLimit(this.#size))
    // An immediate runs after the loop has polled. A timer may run before.
    if (mayHaveQueue) setImmediate(runSafely, () => this.#sampleQueues(end)).unref()
    return mayHaveQueue || this.#probe !== undefined
  }

  tick(): void {
    this.#lastTickWaitMs = this.#waitHistogram.tick().maxMs
    this.#jobs.deleteCollectedHandles()
  }

  stop(): void {
    this.#subscription[Symbol.dispose]()
    this.#probe = this.#lookupWait = this.#longestWait = undefined
  }

  snapshot(): ThreadPoolSnapshot {
    const wait = this.#waitHistogram.read()
    return {
      size: this.#size,
      wait: { ...wait, maxMs: Math.max(wait.maxMs, Math.floor(this.recentWaitMs)) },
      jobs: this.#jobs.countByKind()
    }
  }

  /** Called only while the app has a job, so the probe never keeps the process alive. */
  #submitProbe(): void {
    const { now, getIdleMs, readPoolSize } = this.#dependencies
    this.#isProbeDue = false
    this.#probeTime = now()
    this.#jobs.isMuted = true
    runSafely(() => {
      randomFill(probeBuffer, () => runSafely(() => this.#completeProbe(probe)))
      this.#startedSize ??= readPoolSize()
      const wait = new ThreadWait(this.#probeTime, this.#startedSize)
      const probe = { wait, sequence: this.#jobs.nextSequence, idleMs: getIdleMs() }
      this.#probe = probe
    })
    this.#jobs.isMuted = false
  }

  #completeProbe(probe: Probe): void {
    if (probe !== this.#probe) return
    this.#probe = undefined
    this.#startedSequence = probe.sequence
    // An idle loop receives a completion immediately, so its idle time since the last sample is queue time.
    probe.wait.ms += this.#dependencies.getIdleMs() - probe.idleMs
    if (probe.wait.ms < PROBE_INTERVAL_MS) this.#jobs.deleteTimedOut(probe.wait.start)
    this.#recordWait(probe.wait)
  }

  /** @param time A time before the last poll: a job that is pending now was also pending then. */
  #sampleQueues(time: number): void {
    const jobs = this.#jobs.getPending()
    const probe = this.#probe
    if (probe !== undefined && probe.wait.start < time) {
      probe.idleMs = this.#dependencies.getIdleMs()
      const jobsAhead = getRunningJobs(jobs, this.#size).filter(({ sequence }) => sequence < probe.sequence)
      this.#addSample(probe.wait, time, jobsAhead)
    }
    // The probe bypasses the lookup queue, whose wait is the age of the first lookup beyond the limit.
    const limit = getLookupLimit(this.#size)
    const lookups = jobs.filter(({ kind, seenTime }) => kind === 'dns' && seenTime !== undefined)
    const queueTime = lookups[limit]?.seenTime
    if (queueTime !== undefined) {
      this.#lookupWait ??= new ThreadWait(queueTime, limit)
      this.#lookupWait.advanceStart(queueTime)
      this.#addSample(this.#lookupWait, time, lookups.slice(0, limit))
    } else if (this.#lookupWait !== undefined) {
      this.#recordWait(this.#lookupWait)
      this.#lookupWait = undefined
    }
  }

  #addSample(wait: ThreadWait, time: number, jobs: PoolJob[]): void {
    wait.addSample(
      time,
      jobs.map(({ route, kind, sequence }) => ({ route, kind, hasStarted: sequence < this.#startedSequence }))
    )
    this.#updateLongestWait(wait)
  }

  #recordWait(wait: ThreadWait): void {
    // Corrects for coordinated omission: no other probe was submitted during this wait.
    const weight = Math.min(Math.max(1, Math.round(wait.ms / PROBE_INTERVAL_MS)), MAX_PROBE_WEIGHT)
    for (let count = 0; count < weight; count++) this.#waitHistogram.record(wait.ms)
    this.#updateLongestWait(wait)
  }

  #updateLongestWait(wait: ThreadWait): void {
    if (wait.isStarved && wait.ms >= (this.#longestWait?.ms ?? 0)) this.#longestWait = wait
  }

  #reportWait(wait: ThreadWait, time: number): void {
    this.#longestWait = undefined
    this.#nextReportTime = time + REPORT_INTERVAL_MS
    const { routes, kind } = wait.getAttribution()
    this.#emit(
      createFinding({
        kind: 'threadpool-starvation',
        time: this.#dependencies.toEpochTime(wait.start),
        durationMs: wait.ms,
        routes,
        threadPool: { size: this.#size, jobs: this.#jobs.countByKind() },
        delayedRequests: this.#dependencies.countInFlight(),
        advice: getThreadPoolAdvice(kind, this.#size, availableParallelism())
      })
    )
  }
}
