// One rule reads every export: a record is an object under one of our keys, at any depth, and text that holds such a
// key is JSON to be searched in turn.
import { stripVTControlCharacters } from 'node:util'
import { LOG_KEYS } from '../../../model/finding'
import { getVersionError, readAlert, readFinding, readPacing, readRepeats, readStart, readSummary } from '../../readers'
import { isObject, ShapeError } from '../../shape'
import { getLineFields, parsePinoPrefix, TIME_KEY } from './line-fields'
import { type LineFields, type LogRecord, type ParsedItem, type SkippedItem, TRUNCATED } from './parsed-item'

/** Every key of ours begins with this, so a line without it needs no decoding. */
export const MARKER = LOG_KEYS.finding
/** What `journalctl -o json` leaves of a long line. */
export const EMPTIED_MARKER = 'MESSAGE":null'

const RECORD_READERS = new Map<string, (value: unknown, line: LineFields) => LogRecord>([
  [LOG_KEYS.finding, (value, line) => ({ type: 'finding', finding: readFinding(value), ...line })],
  [LOG_KEYS.repeats, (value, line) => ({ type: 'repeats', repeats: readRepeats(value), ...line })],
  [LOG_KEYS.alert, (value, line) => ({ type: 'alert', alert: readAlert(value), ...line })],
  [LOG_KEYS.pacing, (value, line) => ({ type: 'pacing', pacing: readPacing(value), ...line })],
  [LOG_KEYS.summary, (value, line) => ({ type: 'summary', summary: readSummary(value), ...line })],
  [LOG_KEYS.started, (value, line) => ({ type: 'started', ...readStart(value), ...line })]
])
const DROPPED_KEY = LOG_KEYS.dropped

export const isRecordKey = (key: unknown) => RECORD_READERS.has(key as string)

const ANY_KEY = `(?:${[...RECORD_READERS.keys()].join('|')})`
/** Each level of quoting adds backslashes or doubles the quotes. */
const QUOTE = '[\\\\"]*"'
const JSON_KEY = new RegExp(`"(?:${ANY_KEY}${QUOTE}\\s*:\\s*[\\\\"]*\\{|${DROPPED_KEY}\\\\*"|${EMPTIED_MARKER})`)
/** As pino-pretty prints it: the key opens an object that goes on in the next line, or a digest stands for it. */
const PRETTY_KEY = new RegExp(`[\\s"]${ANY_KEY}"?: \\{\\s*$|\\[${MARKER} [\\w-]+ \\S+\\]\\s*$`)
const FLATTENED_KEY = new RegExp(`${ANY_KEY}[._](?:fingerprint|durationMs)`)
const JSON_START = /\{|\[(?=\s*[[{"])|"(?=\{\\)/g
const JSON_STRING = /^"[^"\\]*(?:\\.[^"\\]*)*"/
/** A prefix, or a line truncated by a crash, may hold braces too. The cap keeps the time linear. */
const MAX_PARSE_ATTEMPTS = 8
/** No export wraps a line this deeply, and the search must not overflow the stack. */
export const MAX_DEPTH = 100

const PRETTY_PRINTED: SkippedItem = {
  type: 'reformatted',
  reason: 'it is pretty-printed, and no longer JSON; save the lines before pino-pretty formats them'
}
const FLATTENED: SkippedItem = {
  type: 'flattened',
  reason: 'its fields are split into columns; export the log as JSON, or with the whole message in one column'
}
const EMPTIED: SkippedItem = {
  type: 'emptied',
  reason: 'journalctl leaves out a message over 4,096 bytes, as most findings are; run it again with --all'
}
const NO_FIELDS: LineFields = { writer: {} }

/** Searches a line, a cell or a JSON string. The JSON in it may have a prefix, such as a pod's name. */
export function findInText(content: string, line = NO_FIELDS, depth = 0): ParsedItem[] {
  const hasMarker = content.includes(MARKER)
  const pinoLine = !hasMarker && parsePinoPrefix(content)
  if (pinoLine) return [pinoLine]
  const key = JSON_KEY.exec(content)
  const anchor = key ?? (hasMarker ? null : TIME_KEY.exec(content))
  const value = anchor && parseEnclosingJson(content, anchor.index)
  if (value) return findInValue(value, line, depth + 1)
  if (FLATTENED_KEY.test(content)) return [FLATTENED]
  if (!hasMarker && !anchor) return []
  const parts = content.split(/[\r\n]+|(?<=\})(?=\{")/)
  if (parts.length > 1) return parts.flatMap((part) => findInText(part, line, depth))
  if (PRETTY_KEY.test(stripVTControlCharacters(content))) return [PRETTY_PRINTED]
  return key ? [TRUNCATED] : []
}

function parseEnclosingJson(content: string, keyIndex: number): unknown {
  let attempts = 0
  for (const { 0: opener, index } of content.slice(0, keyIndex + 1).matchAll(JSON_START)) {
    const rest = content.slice(index)
    const end = opener === '"' ? JSON_STRING.exec(rest)?.[0].length : rest.lastIndexOf(opener === '{' ? '}' : ']') + 1
    const value = parseJson(rest.slice(0, end))
    if (value !== undefined || ++attempts === MAX_PARSE_ATTEMPTS) return value
  }
  return undefined
}

function parseJson(json: string): unknown {
  try {
    return JSON.parse(json)
  } catch {
    return undefined
  }
}

export const mayContainItems = (content: string) => content.includes(MARKER) || TIME_KEY.test(content)

export function findInValue(value: unknown, outer = NO_FIELDS, depth = 0): ParsedItem[] {
  if (depth > MAX_DEPTH) return []
  if (typeof value === 'string') return mayContainItems(value) ? findInText(value, outer, depth) : []
  if (Array.isArray(value)) return value.flatMap((item) => findInValue(item, outer, depth + 1))
  if (!isObject(value)) return []

  const line = getLineFields(value, outer)
  const items = removeDuplicates(Object.keys(value).map((key) => findInField(key, value[key], line, depth + 1)))
  const { logTime, writer } = line
  // A wrapper's time may be that of ingestion, so the time of the line inside it takes precedence.
  const isTimedLine = line !== outer && line.isLogLine && !items.some(({ type }) => type === 'time')
  return isTimedLine && logTime !== undefined ? [...items, { type: 'time', time: logTime, writer }] : items
}

/** Some services export a line twice in one entry or row: as they got it, and parsed. */
export function removeDuplicates(itemsByField: ParsedItem[][]): ParsedItem[] {
  // A record's line also has a digest for pino-pretty, which is not a second record.
  const hasRecord = itemsByField.some((items) => items.some((item) => item !== PRETTY_PRINTED))
  const [first = [], ...others] = itemsByField.filter((items) =>
    items.some((item) => item !== PRETTY_PRINTED || !hasRecord)
  )
  if (others.length === 0) return first
  const getIdentity = (item: ParsedItem) =>
    JSON.stringify({ ...item, writer: undefined, logTime: undefined, isLogLine: undefined })
  const earlier = new Set<string>()
  return [first, ...others].flatMap((items) => {
    const unique = items.filter((item) => !earlier.has(getIdentity(item)))
    for (const item of unique) earlier.add(getIdentity(item))
    return unique
  })
}

function findInField(key: string, value: unknown, line: LineFields, depth: number): ParsedItem[] {
  if (key === 'MESSAGE' && value === null) return [EMPTIED]
  if (!key.includes(MARKER)) return findInValue(value, line, depth)
  if (key === DROPPED_KEY && Number.isSafeInteger(value)) return [{ type: 'dropped', count: value as number, ...line }]
  const read = RECORD_READERS.get(key)
  // Services that keep only text in a field store the record as JSON.
  const record = typeof value === 'string' ? parseJson(value) : value
  // An app may log its own `loopwatch` options, which have no version.
  if (!read || !isObject(record) || !('version' in record)) {
    return FLATTENED_KEY.test(key) ? [FLATTENED] : findInValue(value, line, depth)
  }
  const newer = getVersionError(record)
  if (newer) return [{ type: 'newer', reason: newer }]
  try {
    return [read(record, line)]
  } catch (error) {
    if (!(error instanceof ShapeError)) throw error
    return [{ type: 'damaged', reason: error.explanation }]
  }
}
