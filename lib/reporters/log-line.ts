import { type Finding, type Frame, LOG_KEYS } from '../model/finding'
import { isAppFrame } from '../model/frames'
import { escapeUnprintable } from '../model/printable'
import { formatFindingMessage, formatFrame } from './messages/finding'

export type Level = 'info' | 'warn' | 'error'

/** The subset of pino that the reporters use. */
export type Logger = Record<Level, (fields: object, message: string) => void>

/** Some log drivers split a line at 8 KB. The difference is reserved for the logger's own fields. */
const MAX_BYTES = 7000
const MAX_STRING_LENGTH = 200
const DIGEST_FRAME_COUNT = 3

/** Returns whether `values`, serialized as JSON, are within the size limit of a log line. */
export const fitsInLine = (...values: unknown[]): boolean => Buffer.byteLength(JSON.stringify(values)) <= MAX_BYTES

/** Keeps the innermost `frameCount` frames. If none is an app frame, half of them are taken from the first app frame on. */
function truncateStack(stack: Frame[], frameCount: number): Frame[] {
  const appIndex = stack.findIndex(isAppFrame)
  if (appIndex < frameCount) return stack.slice(0, frameCount)
  const innerCount = Math.floor(frameCount / 2)
  return [...stack.slice(0, innerCount), ...stack.slice(appIndex, appIndex + frameCount - innerCount)]
}

/** JSON encodes a control character or a lone surrogate in six bytes, and any other code unit in at most three. */
function truncateString(key: string, value: unknown): unknown {
  if (typeof value !== 'string' || key === 'advice') return value
  const suffix = value.length > MAX_STRING_LENGTH ? `…${value.slice(-MAX_STRING_LENGTH)}` : value
  return suffix.replace(/[\p{Cc}\p{Cs}]/gu, '?')
}

export const truncateStrings = <Record>(record: Record): Record =>
  JSON.parse(JSON.stringify(record, truncateString)) as Record

const truncateStacks = (finding: Finding, frameCount: number, hotspotCount: number): Finding => ({
  ...finding,
  stack: finding.stack && truncateStack(finding.stack, frameCount),
  hotspots: finding.hotspots
    ?.slice(0, hotspotCount)
    .map(({ ms, stack }) => ({ ms, stack: truncateStack(stack, frameCount) }))
})

/** In order of increasing loss. The result of the last step always fits in a line. */
const TRUNCATION_STEPS: ((finding: Finding) => Finding)[] = [
  (finding) => truncateStacks(finding, 12, 3),
  (finding) => truncateStacks(finding, 8, 3),
  (finding) => truncateStacks(finding, 5, 2),
  (finding) => truncateStrings(truncateStacks(finding, 3, 1)),
  (finding) =>
    truncateStrings({ ...finding, stack: undefined, hotspots: undefined, routes: finding.routes?.slice(0, 1) })
]

/**
 * pino-pretty prints one line per field, about 280 for a finding. For a record with `type: 'Error'` it prints only the
 * message and `stack`. That string is not in V8's format, so that log services do not classify the line as a crash.
 */
export function createDigest(title: string, stack: Frame[] = []): { type: 'Error'; stack: string } {
  const locations = stack.filter(isAppFrame).slice(0, DIGEST_FRAME_COUNT).map(formatFrame)
  const lines = locations.map((location, index) => `${index === 0 ? 'in' : 'from'} ${escapeUnprintable(location)}`)
  return { type: 'Error', stack: [`[loopwatch ${title}]`, ...lines].join('\n') }
}

const createFindingDigest = ({ kind, fingerprint, stack }: Finding) => createDigest(`${kind} ${fingerprint}`, stack)

export function writeFinding(logger: Logger, finding: Finding, requestIdKey = 'reqId'): void {
  let [record, message] = [finding, formatFindingMessage(finding)]
  for (const truncate of TRUNCATION_STEPS) {
    if (fitsInLine(record, message, createFindingDigest(record), record.request?.id)) break
    record = truncate(finding)
    message = formatFindingMessage(record)
  }
  const { request } = record
  const ids = request && { [requestIdKey]: request.id, trace_id: request.traceId, span_id: request.spanId }
  const level = finding.kind === 'hang' ? 'error' : 'warn'
  logger[level]({ ...ids, ...createFindingDigest(record), [LOG_KEYS.finding]: record }, message)
}
