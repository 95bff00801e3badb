import { createFinding } from '../analysis/create-finding'
import type { Detector, Emit } from './detector'

export interface MachineSleepDependencies {
  /** How long the machine has slept since the last call. */
  getSleptMs(): number
  toEpochTime(time: number): number
  countInFlight(): number
}

/** A shorter sleep is indistinguishable from an adjustment of the clock. */
const MIN_SLEEP_MS = 1000

/** The loop's clock stands still while the machine sleeps, so the heartbeat cannot measure it. */
export const createSleepDetector = (dependencies: MachineSleepDependencies, emit: Emit): Detector => ({
  tick({ end }) {
    const durationMs = dependencies.getSleptMs()
    if (durationMs <= MIN_SLEEP_MS) return
    const [time, delayedRequests] = [dependencies.toEpochTime(end - durationMs), dependencies.countInFlight()]
    emit(createFinding({ kind: 'pause', cause: 'suspended', time, durationMs, delayedRequests }))
  }
})
