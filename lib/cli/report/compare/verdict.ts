// Decides whether a problem's cost differs between two logs.
import type { Verdict } from '../model'

/** A problem's totals in one log. */
export interface Observation {
  count: number
  totalMs: number
  /** The denominator of its rates: a number of requests, or the log's period in milliseconds. */
  exposure: number
}

/** A smaller change does not justify failing a build. */
const MIN_FACTOR = 1.25
/** The G-test's critical value for a one-sided significance level of 5%. */
const CRITICAL_G = 2.71
/** Short stalls vary by this much from run to run. */
const MIN_CHANGE_MS = 10
/** At this expected count, a Poisson process gives no occurrence with a probability of 5%. */
export const MIN_EXPECTED_COUNT = 3

/** How often the problem would have occurred in `exposure`, at the rate of `before`. */
export const getExpectedCount = (before: Observation, exposure: number) => (before.count * exposure) / before.exposure

/** The ratio of the two frequencies, or 1 if it is not significant. */
function getFrequencyFactor(before: Observation, after: Observation): number {
  // One finding gives no rate: the log may have been trimmed to it.
  if (before.count === 1 && after.count === 1) return 1
  const rate = (before.count + after.count) / (before.exposure + after.exposure)
  const getTerm = ({ count, exposure }: Observation) => 2 * count * Math.log(count / (rate * exposure))
  return getTerm(before) + getTerm(after) >= CRITICAL_G ? after.count / getExpectedCount(before, after.exposure) : 1
}

export const exceedsFactor = (factor: number, minFactor = MIN_FACTOR) => factor >= minFactor || factor <= 1 / minFactor

/** Compares the cost per unit of exposure. With `byCount`, durations are ignored. */
export function getVerdict(before: Observation, after: Observation, byCount: boolean): Verdict {
  const frequencyFactor = getFrequencyFactor(before, after)
  const meanBeforeMs = before.totalMs / before.count
  const meanAfterMs = after.totalMs / after.count
  const durationFactor = meanAfterMs / meanBeforeMs
  // A single occurrence must double. From sixteen on, `MIN_FACTOR` is enough.
  const minDurationFactor = Math.max(MIN_FACTOR, 1 + 1 / Math.sqrt(Math.min(before.count, after.count)))
  const isDurationChanged =
    exceedsFactor(durationFactor, minDurationFactor) && Math.abs(meanAfterMs - meanBeforeMs) >= MIN_CHANGE_MS
  const factor = frequencyFactor * (!byCount && (isDurationChanged || frequencyFactor !== 1) ? durationFactor : 1)
  if (!exceedsFactor(factor)) return 'same'
  return factor > 1 ? 'worse' : 'better'
}

/** Whether the rates that the report prints differ by `MIN_FACTOR`, significantly or not. */
export function hasVisibleDifference(before: Observation, after: Observation, byCount: boolean): boolean {
  const getRate = ({ count, totalMs, exposure }: Observation) => (byCount ? count : totalMs) / exposure
  return exceedsFactor(getRate(after) / getRate(before))
}
