// Extracts the time and the process of a log line, from the line itself or from the wrapper around it.
import { readString } from '../../shape'
import { parseTimestamp } from '../../timestamp'
import type { LineFields, LogRecord } from './parsed-item'

/** Those of pino, Google Cloud Logging and CloudWatch, Elastic Common Schema, and journald. */
const TIME_KEYS = ['time', 'timestamp', '@timestamp', '__REALTIME_TIMESTAMP']
/** One of these distinguishes a logger's line from a wrapper and from the app's data. */
const LINE_KEYS = ['level', 'severity', 'log.level', 'pid']

/** Matches at any level of JSON or CSV quoting. A line's time may be in its wrapper, so its other keys match too. */
export const TIME_KEY = new RegExp(`"(?:${[...TIME_KEYS, ...LINE_KEYS].join('|')})[\\\\"]+\\s*:`)

const PINO_PREFIX = /^\{"level":\d+,"time":(1\d{12}),"pid":(\d{1,10}),"hostname":"([^"\\]{0,255})"/

/** Most lines of a large log have pino's default prefix, which is several times cheaper to match than to parse. */
export function parsePinoPrefix(line: string): LogRecord | undefined {
  const [, time, pid, hostname] = PINO_PREFIX.exec(line) ?? []
  return time === undefined ? undefined : { type: 'time', time: Number(time), writer: { hostname, pid: Number(pid) } }
}

/** Fields that `value` lacks are inherited from `outer`. Returns `outer` itself if `value` is data within a line. */
export function getLineFields(value: Record<string, unknown>, outer: LineFields): LineFields {
  const { hostname, pid } = value
  // A wrapper with a `severity` looks like a line. The logger's own object inside it has the `pid`.
  const isNestedLine = outer.writer.pid === undefined && pid !== undefined
  if (outer.isLogLine && outer.logTime !== undefined && !isNestedLine) return outer
  const times = TIME_KEYS.values().map((key) => parseTimestamp(value[key]))
  return {
    writer: {
      hostname: typeof hostname === 'string' ? readString(hostname) : outer.writer.hostname,
      pid: typeof pid === 'number' ? pid : outer.writer.pid
    },
    logTime: times.find((time) => time !== undefined) ?? outer.logTime,
    isLogLine: LINE_KEYS.some((key) => key in value)
  }
}
