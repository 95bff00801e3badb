import type { AsyncResource } from 'node:async_hooks'
import type { TimeRange } from '../../model/math'
import { clearTimeout, getIdleMs, now, setTimeout } from '../clock'
import { runSafely } from '../failure'
import { Flag, type SharedState, Time } from '../shared-state'
import type { Recorder } from './recorder'

/** The time between two heartbeats. */
export interface Beat extends TimeRange {
  lateMs: number
  /** How much longer the loop slept than the timer allowed. */
  oversleptMs: number
  /** How many beats it represents: more than one after an idle period. */
  weight: number
}

export interface HeartbeatDependencies {
  shared: SharedState
  recorder: Recorder
  /** An async context with no request's stores. In a request's, a logger would put that request's ids on our lines. */
  ownScope: AsyncResource
  /** Returns whether the next beat is needed soon. */
  onBeat(beat: Beat): boolean
}

const BEAT_MS = 10
const MIN_BEAT_MS = 2
/** Sampling begins once a beat is late, so the shortest block must span several. */
const BEATS_PER_THRESHOLD = 5
/** A timer is often this late with nothing wrong. */
export const TIMER_JITTER_MS = 2
/** Wake-ups are most of the idle cost. An idle loop needs them only to detect that it was suspended. */
const IDLE_BEAT_MS = { min: 75, max: 500 }
/** Between those limits, the period is this share of the time for which the loop has been idle. */
const IDLE_BEAT_SHARE = 0.25

/** A timer whose lateness is the loop's lag. It slows down, and parks the watchdog, while nothing else runs. */
export class Heartbeat implements Disposable {
  readonly #dependencies: HeartbeatDependencies
  #timer: NodeJS.Timeout | undefined
  #isStopped = false
  #lastBeatTime = now()
  #lastBusyTime = this.#lastBeatTime
  #idleMs = getIdleMs()

  constructor(dependencies: HeartbeatDependencies) {
    this.#dependencies = dependencies
    const { flags, times } = dependencies.shared
    times[Time.BeatMs] = BEAT_MS
    flags[Flag.Exiting] = 0
    this.#schedule(BEAT_MS)
    this.#unpark(this.#lastBeatTime)
  }

  get lateMs(): number {
    return Math.max(0, now() - this.#dependencies.shared.times[Time.BeatDue])
  }

  /** Returns the period that suits the lowest threshold in force. */
  setMinThreshold(thresholdMs: number): number {
    const beatMs = Math.max(MIN_BEAT_MS, Math.min(BEAT_MS, Math.floor(thresholdMs / BEATS_PER_THRESHOLD)))
    return (this.#dependencies.shared.times[Time.BeatMs] = beatMs)
  }

  /** Resumes the normal period, if the loop was idle. */
  wake(time: number): void {
    const { flags, times } = this.#dependencies.shared
    if (flags[Flag.Parked] === 0 || this.#isStopped) return
    if (times[Time.BeatDue] > time + times[Time.BeatMs]) this.#schedule(times[Time.BeatMs])
    this.#unpark(time)
  }

  /** Ends the current beat now. */
  takeBeat(): Beat {
    const { flags, times } = this.#dependencies.shared
    this.#dependencies.recorder.beginBeat()
    const [start, end, idleMs, due] = [this.#lastBeatTime, now(), getIdleMs(), times[Time.BeatDue]]
    const oversleptMs = Math.max(0, idleMs - this.#idleMs - (due - start))
    const weight = Math.max(1, Math.round((due - start) / times[Time.BeatMs]))
    this.#lastBeatTime = end
    this.#idleMs = idleMs
    times[Time.BeatDue] = end + times[Time.BeatMs]
    flags[Flag.BeatCount]++
    flags[Flag.Exiting] = 0
    return { start, end, lateMs: Math.max(0, end - due), oversleptMs, weight }
  }

  [Symbol.dispose](): void {
    const { flags, times } = this.#dependencies.shared
    this.#isStopped = true
    clearTimeout(this.#timer)
    times[Time.BeatDue] = Infinity
    flags[Flag.Parked] = 1
  }

  #unpark(time: number): void {
    const { flags, times } = this.#dependencies.shared
    times[Time.WakeTime] = time
    Atomics.store(flags, Flag.Parked, 0)
    Atomics.notify(flags, Flag.Parked)
  }

  #schedule(delayMs: number): void {
    this.#dependencies.shared.times[Time.BeatDue] = now() + delayMs
    clearTimeout(this.#timer)
    this.#timer = setTimeout(this.#onTimer, delayMs).unref()
  }

  readonly #onTimer = (): void => {
    const { recorder, ownScope } = this.#dependencies
    ownScope.runInAsyncScope(() => runSafely(this.#beat))
    if (!this.#isStopped) recorder.endBeat()
  }

  readonly #beat = (): void => {
    const { shared, recorder, onBeat } = this.#dependencies
    const beat = this.takeBeat()
    const isActive = runSafely(() => onBeat(beat)) || recorder.wasBusy
    if (this.#isStopped) return
    recorder.wasBusy = false
    if (isActive) this.#lastBusyTime = beat.end
    const idleBeatMs = Math.min(IDLE_BEAT_MS.max, (beat.end - this.#lastBusyTime) * IDLE_BEAT_SHARE)
    this.#schedule(isActive ? shared.times[Time.BeatMs] : Math.round(Math.max(IDLE_BEAT_MS.min, idleBeatMs)))
    if (!isActive) shared.flags[Flag.Parked] = 1
    else if (shared.flags[Flag.Parked] === 1) this.#unpark(now())
  }
}
