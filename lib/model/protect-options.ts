import { type Check, checkBoolean, createObjectCheck, createOptionError, createRangeCheck } from './validate'

export interface ProtectSettings {
  /** The fraction of the event loop that queued requests and jobs are guaranteed together while other work is ready. Default: 0.5. */
  share: number
  /** A request that would wait longer in the queue is rejected. Default: 3000. */
  maxWaitMs: number
  /** Reports what would have been held and rejected, and changes nothing. Default: false. */
  dryRun: boolean
}

export type ProtectOptions = Partial<ProtectSettings> | boolean

export const PROTECT_DEFAULTS: ProtectSettings = { share: 0.5, maxWaitMs: 3000, dryRun: false }

const checkSettings = createObjectCheck<ProtectSettings>({
  share: createRangeCheck(0.05, 0.95),
  maxWaitMs: createRangeCheck(0, 300_000),
  dryRun: checkBoolean
})

export const checkProtectOptions: Check<ProtectOptions> = (value, name) => {
  if (typeof value === 'boolean') return value
  if (typeof value !== 'object') throw createOptionError(name, 'true, false or an object', value)
  return checkSettings(value, name)
}

/** Returns undefined when `protect` is off. */
export const resolveProtectSettings = (options: ProtectOptions = false): ProtectSettings | undefined =>
  options === false ? undefined : { ...PROTECT_DEFAULTS, ...(options !== true && options) }
