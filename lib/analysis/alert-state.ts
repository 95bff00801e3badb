import { sumBy } from '../model/math'

/** A value, and how long it held. Lists of readings go from oldest to newest. */
export interface Reading {
  ms: number
  value: number
}

/** Aggregates the last `windowMs` of some readings. Time before the first reading counts as healthy. */
export type Aggregate = (readings: readonly Reading[], windowMs: number) => number

export interface AlertState {
  isFiring: boolean
  /** How long the value of a firing alert has been well under its threshold. */
  recoveredMs: number
}

export const QUIET: AlertState = { isFiring: false, recoveredMs: 0 }

/** A value that hovers around its threshold has not recovered. */
export const RECOVERY_SHARE = 0.8

/** The items that reach into the last `windowMs`, newest first, each with the time that it spends there. */
export function selectWindow<Item extends { ms: number }>(items: readonly Item[], windowMs: number): Item[] {
  const inside: Item[] = []
  let leftMs = windowMs
  for (const item of items.toReversed()) {
    if (leftMs <= 0) break
    inside.push(item.ms > leftMs ? { ...item, ms: leftMs } : item)
    leftMs -= item.ms
  }
  return inside
}

/** The highest value that was reached for more than half of the window. A spike, however tall, does not move it. */
export const getSustainedLevel: Aggregate = (readings, windowMs) => {
  let coveredMs = 0
  for (const { ms, value } of selectWindow(readings, windowMs).sort((a, b) => b.value - a.value)) {
    coveredMs += ms
    if (coveredMs > windowMs / 2) return value
  }
  return 0
}

/** The mean of shares of time. One reading counts no more than all others together, unless it fills half the window. */
export const getSustainedShare: Aggregate = (readings, windowMs) => {
  const parts = selectWindow(readings, windowMs).map(({ ms, value }) => ms * value)
  const [totalMs, worstMs] = [sumBy(parts, (ms) => ms), Math.max(0, ...parts)]
  const countedMs = worstMs > windowMs / 2 ? totalMs : Math.min(totalMs, 2 * (totalMs - worstMs))
  return Math.min(1, countedMs / windowMs)
}

/** Fires as soon as the aggregated value passes the threshold, and resolves only after a whole window below it. */
export function getNextState(
  state: AlertState,
  { ms, value }: Reading,
  threshold: number,
  windowMs: number
): AlertState {
  if (!state.isFiring && value <= threshold) return QUIET
  const recoveredMs = value > threshold * RECOVERY_SHARE ? 0 : state.recoveredMs + ms
  return recoveredMs >= windowMs ? QUIET : { isFiring: true, recoveredMs }
}
