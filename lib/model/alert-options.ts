import { type Check, createCheck, createObjectCheck, createOptionError, createRangeCheck } from './validate'

/** Each threshold can be `false`, which turns its alert off. */
export interface AlertSettings {
  /** For the p99 lag of each second, in most of the window. Default: 100. */
  lagMs: number | false
  /** For the share of the window in which the loop is busy. Default: 0.9. */
  utilization: number | false
  /** For the share of the window spent in blocks. Default: 0.1. */
  blockedShare: number | false
  /** For the longest wait for the libuv thread pool of each second, in most of the window. Default: 100. */
  threadPoolWaitMs: number | false
  /** For the longest wait for a watched pool of each second, in most of the window. Default: 100. */
  poolWaitMs: number | false
  /** The time that an alert judges, and the calm that it needs to resolve. Default: 10000. */
  windowMs: number
}

/** `false` turns all alerts off. */
export type AlertOptions = Partial<AlertSettings> | false

export const ALERT_DEFAULTS: AlertSettings = {
  lagMs: 100,
  utilization: 0.9,
  blockedShare: 0.1,
  threadPoolWaitMs: 100,
  poolWaitMs: 100,
  windowMs: 10_000
}

const createThresholdCheck = (min: number, max: number): Check<number | false> =>
  createCheck(
    `false or a number from ${min} to ${max}`,
    (value) => value === false || (typeof value === 'number' && value >= min && value <= max)
  )

const checkDuration = createThresholdCheck(1, 3_600_000)
// A share never passes 1, so such a threshold would turn its alert off unnoticed.
const checkShare = createThresholdCheck(0.001, 0.999)

const checkSettings = createObjectCheck<AlertSettings>({
  lagMs: checkDuration,
  utilization: checkShare,
  blockedShare: checkShare,
  threadPoolWaitMs: checkDuration,
  poolWaitMs: checkDuration,
  // A window holds at least two readings, and few enough to go through each second.
  windowMs: createRangeCheck(2000, 300_000)
})

export const checkAlertOptions: Check<AlertOptions> = (value, name) => {
  if (value === false) return false
  if (typeof value !== 'object') throw createOptionError(name, 'false or an object', value)
  return checkSettings(value, name)
}
