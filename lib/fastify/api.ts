import type { FastifyRequest } from 'fastify'
import { OpenRequests } from '../instrumentation/context/requests'
import { openSharedState } from '../instrumentation/shared-state'
import { type CpuProfile, createEmptyProfile, getProfileDurationMs, type ProfileOptions } from '../model/cpu-profile'
import type { Delay } from '../model/delay'
import { checkChanges, type LoopwatchChanges } from '../model/options'
import type { Snapshot } from '../model/snapshot'
import type { WatchPoolOptions } from '../pools/pools'
import type { App } from '../runtime/app'
import { Apps } from '../runtime/apps'
import type { Monitor } from '../runtime/monitor'
import { Readings } from '../runtime/readings'
import { createJobRunner } from './jobs'
import type { Gate } from './protect'
import { getOwner } from './requests'

/** `app.loopwatch` */
export interface Loopwatch {
  /** The last minute, as plain JSON. */
  snapshot(): Snapshot
  /** Reports who holds a pool that requests wait for, and connections that never come back. */
  watchPool(pool: object, options?: WatchPoolOptions): void
  /** Runs a queue job, cron task or consumer as a unit of work of its own, tied to no request. Gives its result. */
  run<Result>(name: string, job: () => Result): Promise<Awaited<Result>>
  /** How long stalls of the event loop have kept this request waiting, if any has. */
  delayOf(request: Pick<FastifyRequest, 'id'>): Delay | undefined
  /** The milliseconds of loop time that this request has used so far. */
  getLoopTime(request: Pick<FastifyRequest, 'id'>): number
  /** Runs V8's profiler on this thread. Resolves with a .cpuprofile whose root's children are the routes. */
  captureProfile(options?: ProfileOptions): Promise<CpuProfile>
  /** Changes options while the app runs. Those that are not given stay. If one is wrong, it throws and changes none. */
  configure(changes: LoopwatchChanges): void
}

export const createApi = (monitor: Monitor, app: App, gate: Gate): Loopwatch => ({
  snapshot: () => monitor.readings.getSnapshot(app),
  watchPool: (pool, options) => app.pools.watch(pool, options),
  run: createJobRunner(monitor, app, gate),
  configure: (changes) => app.configure(checkChanges(changes)),
  captureProfile: async (options) => monitor.captureProfile(app, getProfileDurationMs(options)),
  delayOf(request) {
    const owner = getOwner(request)
    return owner && monitor.getDelay(owner)
  },
  getLoopTime(request) {
    const owner = getOwner(request)
    return owner === undefined ? 0 : monitor.recorder.getLoopTime(owner)
  }
})

const ignore = () => {}

/** For a plugin that is turned off. It touches no pool, and starts nothing. */
export const createDisabledApi = (): Loopwatch => ({
  snapshot: () => ({
    ...new Readings(
      new Apps(ignore),
      new OpenRequests(openSharedState(), ignore),
      { snapshot: () => [] },
      ignore
    ).getSnapshot(),
    windowMs: 0
  }),
  watchPool: ignore,
  run: async <Result>(_name: string, job: () => Result): Promise<Awaited<Result>> => await job(),
  configure: (changes) => void checkChanges(changes),
  async captureProfile(options) {
    getProfileDurationMs(options)
    return createEmptyProfile()
  },
  delayOf: () => undefined,
  getLoopTime: () => 0
})
