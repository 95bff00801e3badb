import type { JobKind, RouteShare } from '../model/finding'
import { rankBy, sumMs } from '../model/math'
import { getRouteShares, type RouteUsage } from './shares'

export interface RunningJob {
  route: RouteUsage['route']
  kind: JobKind
  /** A later job has completed, which proves that this one has started. */
  hasStarted: boolean
}

const STARVATION_THRESHOLD_MS = 100
/** A single sample can fall between a job's start and its callback. */
const MIN_SAMPLES = 2
/** A long wait is attributed by about its last second. */
const MAX_SAMPLES = 100

/** A wait for a pool thread, with samples of the jobs that were running during it. */
export class ThreadWait {
  /** A lower bound of its duration. */
  ms = 0
  readonly #samples: { ms: number; jobs: RunningJob[] }[] = []

  constructor(
    public start: number,
    readonly threadCount: number
  ) {}

  get isStarved(): boolean {
    return this.ms > STARVATION_THRESHOLD_MS && this.#samples.length >= MIN_SAMPLES
  }

  /** Continues with the job that is now the head of the queue, which has waited since `start`. */
  advanceStart(start: number): void {
    this.ms = Math.max(0, this.ms - (start - this.start))
    this.start = start
  }

  /** Records that the wait continued at time `at`, behind `jobs`. */
  addSample(time: number, jobs: RunningJob[]): void {
    const ms = Math.max(0, time - this.start - this.ms)
    this.ms += ms
    if (this.#samples.push({ ms, jobs }) > MAX_SAMPLES) this.#samples.shift()
  }

  getAttribution(): { routes: RouteShare[]; kind: JobKind | undefined } {
    // With fewer jobs than threads, untracked jobs occupy the rest, and the tracked ones may be queued behind them.
    const hasUntrackedJobs = this.#samples.filter(({ jobs }) => jobs.length < this.threadCount).length >= MIN_SAMPLES
    const usages = this.#samples.flatMap(({ ms, jobs }) =>
      jobs.filter(({ hasStarted }) => hasStarted || !hasUntrackedJobs).map((job) => ({ ...job, ms }))
    )
    const threadMs = sumMs(this.#samples) * this.threadCount
    const kind = sumMs(usages) >= threadMs / 2 ? rankBy(usages, ({ kind }) => kind)[0]?.kind : undefined
    return { routes: getRouteShares(usages, threadMs), kind }
  }
}
