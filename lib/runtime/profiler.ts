// Runs V8's profiler on demand, one profile at a time.

import { startCpuProfile } from 'node:v8'
import { groupProfile } from '../analysis/group-profile'
import { clearTimeout, now, setTimeout } from '../instrumentation/clock'
import { SELF } from '../instrumentation/context/owner'
import type { Recorder } from '../instrumentation/loop/recorder'
import { type CpuProfile, MAX_PROFILE_MS } from '../model/cpu-profile'
import { LoopwatchError } from '../model/errors'
import { ProfileTimeline } from './profile-timeline'

const SAMPLE_INTERVAL_MS = 1
/** Bounds memory when a hang delays the timer that stops the profile. */
const MAX_SAMPLES = (2 * MAX_PROFILE_MS) / SAMPLE_INTERVAL_MS
const readHrtime = process.hrtime.bigint

/**
 * V8 serializes times as unsigned 32-bit microseconds, so they wrap every 72 minutes.
 * @param originMicros A reading of the same clock from just before the start. It becomes `startTime`.
 */
export function parseProfile(json: string, originMicros: number): CpuProfile {
  const profile = JSON.parse(json) as CpuProfile
  const startOffset = (profile.startTime - originMicros) | 0
  const timeDeltas = profile.timeDeltas.map((delta, index) => (delta | 0) + (index === 0 ? startOffset : 0))
  return { ...profile, startTime: originMicros, timeDeltas }
}

export class Profiler {
  readonly #recorder: Recorder
  readonly #onPause: (ms: number) => void
  #running: { appId: number; finish(): void } | undefined

  /** @param onPause Called after starting or stopping has blocked the loop for `ms`. */
  constructor(recorder: Recorder, onPause: (ms: number) => void) {
    this.#recorder = recorder
    this.#onPause = onPause
  }

  /** Resolves early, with the samples so far, on `stop(appId)` or when `signal` aborts. */
  async capture(appId: number, durationMs: number, signal?: AbortSignal): Promise<CpuProfile> {
    if (this.#running !== undefined) throw new LoopwatchError('LOOPWATCH_ERR_PROFILE_RUNNING')
    const { promise, resolve, reject } = Promise.withResolvers<CpuProfile>()
    this.#runPause(() => {
      const stopProfile = this.#start()
      const finish = () => {
        this.#running = undefined
        clearTimeout(timer)
        signal?.removeEventListener('abort', finish)
        Promise.try(() => this.#runPause(stopProfile)).then(resolve, reject)
      }
      const timer = setTimeout(finish, durationMs)
      signal?.addEventListener('abort', finish)
      this.#running = { appId, finish }
    })
    return promise
  }

  stop(appId: number): void {
    if (this.#running?.appId === appId) this.#running.finish()
  }

  /** Returns the function that stops it. */
  #start(): () => CpuProfile {
    const { buffer } = this.#recorder
    const [originMicros, originTime] = [Number(readHrtime() / 1000n), now()]
    const timeline = new ProfileTimeline(originTime)
    const handle = startCpuProfile({ sampleInterval: SAMPLE_INTERVAL_MS, maxBufferSize: MAX_SAMPLES })
    const startTime = now()
    buffer.onEntry = (time, owner, route) => timeline.add(Math.max(time, startTime), owner, route)
    return () => {
      const endTime = now()
      this.#recorder.split()
      buffer.publishEntries()
      buffer.onEntry = undefined
      return groupProfile(parseProfile(handle.stop(), originMicros), timeline.finish(endTime))
    }
  }

  #runPause<Result>(work: () => Result): Result {
    return this.#recorder.runAs(SELF, () => {
      const startTime = now()
      const result = work()
      this.#onPause(now() - startTime)
      return result
    })
  }
}
