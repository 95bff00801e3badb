// Connects one app's measurements, scheduler and reports. It exists only while `protect` is on.

import type { Observation } from '../detectors/detector'
import type { Route } from '../instrumentation/context/owner'
import { type Finding, getAttributedWork } from '../model/finding'
import type { NewCounts, Pacing } from '../model/protect'
import type { ProtectSettings } from '../model/protect-options'
import { type Account, Accounts } from './accounts'
import { Dispatcher, type EventLoop } from './dispatcher'
import { DryRun } from './dry-run'
import { Episode } from './episode'
import type { Task } from './scheduler'

export interface PacerDependencies {
  loop: EventLoop
  isSchedulable(route: Route): boolean
  /** Returns the "(other)" operation of `base`. */
  getGroupRoute(base: Route | undefined): Route
  onPacing(pacing: Pacing): void
  onCounts(counts: NewCounts): void
  onFailure(error: unknown): void
}

export type Admission =
  | { action: 'start' }
  | { action: 'reject'; retryAfterMs: number }
  | { action: 'wait'; cancel(isAbandoned: boolean): void }

/** A loop of short jobs never lets the heartbeat measure them. Jobs are queued once it has not run for this long. */
const MAX_BEAT_AGE_MS = 25

const START: Admission = { action: 'start' }

export class Pacer {
  readonly accounts: Accounts
  readonly #dependencies: PacerDependencies
  readonly #dispatcher: Dispatcher
  readonly #dryRun: DryRun | undefined
  readonly #episodes = new Map<Account, Episode>()
  #beatTime: number

  constructor(
    public settings: ProtectSettings,
    dependencies: PacerDependencies
  ) {
    const { loop, getGroupRoute, onFailure } = dependencies
    this.#dependencies = dependencies
    this.accounts = new Accounts(getGroupRoute)
    this.#dispatcher = new Dispatcher(() => this.settings, loop, onFailure)
    this.#dryRun = settings.dryRun ? new DryRun(loop) : undefined
    this.#beatTime = loop.now()
  }

  /**
   * @param parsingMs See `Accounts.resolveRequest()`.
   * @param createTask Called only for a costly request.
   */
  admitRequest(route: Route, parsingMs: number | undefined, createTask: () => Task): Admission {
    const account = this.accounts.resolveRequest(route, parsingMs)
    if (account === undefined) return START
    return account.isCostly ? this.#submit(route, account, createTask()) : this.#countStart(route, account)
  }

  admitJob(route: Route, task: Task): Admission {
    const account = this.accounts.resolveOperation(route)
    const isBeatOverdue = !this.#dryRun && this.#dependencies.loop.now() - this.#beatTime > MAX_BEAT_AGE_MS
    const mustQueue = account.isCostly || isBeatOverdue || this.#dispatcher.scheduler.getSize(account) > 0
    return mustQueue ? this.#submit(route, account, task) : this.#countStart(route, account)
  }

  /** Returns whether it needs the next heartbeat soon. */
  beat({ start, end, routeTimes }: Observation): boolean {
    const { scheduler } = this.#dispatcher
    let otherMs = 0
    for (const { route, ms } of routeTimes) {
      if (!this.#dependencies.isSchedulable(route) || !this.accounts.charge(route, ms).isCostly) otherMs += ms
    }
    scheduler.recordOtherWork(otherMs, end - start)
    this.#beatTime = end
    for (const [account, episode] of this.#episodes) {
      const state = episode.update(this.#dryRun?.isBacklogged(account) ?? scheduler.getSize(account) > 0, end)
      if (state !== undefined) this.#report(episode, state)
    }
    return this.#episodes.size > 0
  }

  /** Stores the source location of a stall for the records of the work that it names. */
  recordLocation(finding: Finding): void {
    const { kind, origin, library, routes } = finding
    if ((kind !== 'block' && kind !== 'saturation') || (origin ?? library) === undefined) return
    // The stack of a stall that several routes share is one route's only if most of the stall was.
    const { method, route, operation } = routes?.find(({ share }) => share > 0.5) ?? getAttributedWork(finding)
    for (const account of this.accounts.values()) {
      const { name } = account.route
      if (name.method !== method || name.route !== route || name.operation !== operation) continue
      account.location = account.scheduledAs.location = { ...(origin && { origin }), ...(library && { library }) }
    }
  }

  reportCounts(): void {
    for (const episode of this.#listReportable()) this.#dependencies.onCounts(episode.takeNewCounts())
  }

  list(): Pacing[] {
    return this.#listReportable().map((episode) => this.#toRecord(episode, 'started'))
  }

  /** Starts every waiting task, and ends every episode. */
  stop(): void {
    // First, because reporting may be what failed.
    this.#dispatcher.flush()
    for (const episode of this.#episodes.values()) this.#report(episode, 'ended')
  }

  #countStart(route: Route, account: Account): Admission {
    account.countStart()
    if (account.route !== route.countedAs) this.accounts.get(route).countStart()
    return START
  }

  #submit(route: Route, account: Account, { start, reject, isFinished }: Task): Admission {
    const { now } = this.#dependencies.loop
    const time = now()
    const episode = this.#getEpisode(account)
    if (this.#dryRun !== undefined) {
      const maxWaitMs = reject === undefined ? Infinity : this.settings.maxWaitMs
      const waitMs = this.#dryRun.submit(account, maxWaitMs)
      if (waitMs > maxWaitMs) episode.recordRejection(time)
      else {
        episode.counts.held++
        episode.recordWait(waitMs)
      }
      return this.#countStart(route, account)
    }
    const task: Task = {
      isFinished,
      start: () => {
        this.#countStart(route, account)
        episode.recordWait(now() - time)
        start()
      },
      reject:
        reject &&
        ((retryAfterMs) => {
          // The episode of its arrival may have ended in the turn since it left the queue.
          this.#getEpisode(account).recordRejection(now())
          reject(retryAfterMs)
        })
    }
    const retryAfterMs = this.#dispatcher.submit(account, task)
    if (retryAfterMs !== undefined) {
      episode.recordRejection(time)
      return { action: 'reject', retryAfterMs }
    }
    episode.counts.held++
    const cancel = (isAbandoned: boolean) => {
      if (this.#dispatcher.scheduler.remove(account, task) && isAbandoned) episode.counts.abandoned++
    }
    return { action: 'wait', cancel }
  }

  #getEpisode(account: Account): Episode {
    const { now } = this.#dependencies.loop
    return this.#episodes.getOrInsertComputed(account, () => new Episode(account, this.settings.dryRun, now()))
  }

  #listReportable(): Episode[] {
    return [...this.#episodes.values()].filter(({ isReportable }) => isReportable)
  }

  #toRecord(episode: Episode, state: Pacing['state']): Pacing {
    return episode.toRecord(state, this.#dispatcher.scheduler.getSize(episode.account), this.#dependencies.loop.now())
  }

  #report(episode: Episode, state: Pacing['state']): void {
    const { onCounts, onPacing } = this.#dependencies
    if (state === 'ended') this.#episodes.delete(episode.account)
    if (!episode.isReportable) return
    onCounts(episode.takeNewCounts())
    if (!episode.isAnnounced) onPacing(this.#toRecord(episode, 'started'))
    episode.isAnnounced = true
    if (state === 'ended') onPacing(this.#toRecord(episode, 'ended'))
  }
}
