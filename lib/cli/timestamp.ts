import { isObject } from './shape'

/** September 2001 and November 2286. The range spans one power of ten, so a number is in it in at most one unit. */
const MIN_TIME = 1e12
const MAX_TIME = 1e13
/** A time without a zone is ambiguous, and is rejected. */
const ISO_TIME = /^\d{4}-\d\d-\d\d[T ][\d:.]+ ?(?:Z|[+-]\d\d:?\d\d)$/

const isInRange = (time: number) => time >= MIN_TIME && time < MAX_TIME

/** Converts an epoch number in any unit, ISO 8601, or a protobuf `{ seconds, nanos }` to epoch milliseconds. */
export function parseTimestamp(value: unknown): number | undefined {
  if (isObject(value) && typeof value.seconds !== 'object') {
    return parseTimestamp(Number(value.seconds) * 1000 + (typeof value.nanos === 'number' ? value.nanos / 1e6 : 0))
  }
  if (typeof value === 'string') return parseTimestamp(ISO_TIME.test(value) ? Date.parse(value) : Number(value))
  if (typeof value !== 'number') return undefined
  return [value, value * 1e3, value / 1e3, value / 1e6].find(isInRange)
}
