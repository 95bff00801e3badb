// The items that the parser extracts from a log.
import type { Alert } from '../../../model/alert'
import type { Finding, Repeats } from '../../../model/finding'
import type { Pacing } from '../../../model/protect'
import type { Summary } from '../../../model/summary'
import type { Writer } from '../model'

/** What the logger added to a record's line. */
export interface LineFields {
  writer: Writer
  logTime?: number
  /** The enclosing object is a logger's line, not an export's wrapper. */
  isLogLine?: boolean
}

export type LogRecord = LineFields &
  (
    | { type: 'finding'; finding: Finding }
    | { type: 'repeats'; repeats: Repeats }
    | { type: 'alert'; alert: Alert }
    | { type: 'pacing'; pacing: Pacing }
    | { type: 'summary'; summary: Summary }
    | { type: 'started'; time: number }
    | { type: 'dropped'; count: number }
    /** Any line of the app's logger. It shows that its process was running at `time`. */
    | { type: 'time'; time: number }
  )

export interface SkippedItem {
  type: 'damaged' | 'newer' | 'reformatted' | 'flattened' | 'oversized' | 'emptied'
  reason: string
}

export type ParsedItem = LogRecord | SkippedItem

export const TRUNCATED: SkippedItem = { type: 'damaged', reason: 'its JSON is cut short or broken' }
