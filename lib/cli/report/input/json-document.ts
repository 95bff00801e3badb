import { findInValue, isRecordKey, MARKER, MAX_DEPTH } from './find-records'
import { MAX_LINE_BYTES } from './line-scanner'
import type { ParsedItem } from './parsed-item'
import { JSONParser, TokenType } from './parsers'

/** Log services allow an entry 256 KB to 1 MB. */
export const MAX_ENTRY_BYTES = 8 * MAX_LINE_BYTES
/** About what a token costs in memory beyond its text, so that a list of empty objects is bounded too. */
const TOKEN_BYTES = 8

/** A line that begins as JSON and ends where JSON must go on. */
export const opensJson = (line: string) => /[[{,]/.test(line.trimEnd().slice(-1)) && /^\s*[[{]\s*(?:[[{"]|$)/.test(line)

/** Reads JSON of any size, one entry at a time. An entry is an item of a list, or a value at the top. */
export class JsonDocument {
  readonly #parser = new JSONParser({ separator: '' })
  #items: ParsedItem[] = []
  #bufferedBytes = 0
  /** For each open list or object, `#bufferedBytes` when it opened. */
  readonly #openOffsets: number[] = []
  #bytesSinceToken = 0
  #entryHasMarker = false
  #hadMarker = false

  constructor() {
    this.#parser.onToken = ({ token, value }) => {
      this.#bytesSinceToken = 0
      this.#bufferedBytes += TOKEN_BYTES + (typeof value === 'string' ? value.length : 0)
      if (token === TokenType.LEFT_BRACE || token === TokenType.LEFT_BRACKET)
        this.#openOffsets.push(this.#bufferedBytes)
      if (token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET) this.#openOffsets.pop()
      this.#entryHasMarker ||= typeof value === 'string' && value.includes(MARKER)
      if (this.#openOffsets.length > MAX_DEPTH) throw new RangeError('too deep')
    }
    this.#parser.onValue = ({ value, parent, stack }) => {
      if (parent === undefined) return this.#emitEntry(value)
      // A short list of text is more likely a field of an entry than a list of entries.
      const isEntry = Array.isArray(parent) && (typeof value === 'object' || this.#bufferedBytes > MAX_LINE_BYTES)
      if (isEntry && !stack.some(({ key }) => isRecordKey(key))) this.#emitEntry(parent.splice(0))
    }
  }

  get isOpen(): boolean {
    return this.#openOffsets.length > 0
  }

  /** Whether a break here may lose a record of the plugin. */
  get hasRecords(): boolean {
    return this.isOpen && this.#entryHasMarker
  }

  /** Whether a file that ends here is an export that was cut short. */
  get isUnfinished(): boolean {
    return this.isOpen && (this.#entryHasMarker || this.#hadMarker)
  }

  /** After a write that returns `isInvalid`, the document must be discarded. */
  write(part: string | Buffer): { items: ParsedItem[]; isInvalid: boolean } {
    this.#items = []
    this.#bytesSinceToken += part.length
    // A string that is cut short never becomes a token.
    this.#entryHasMarker ||= part.includes(MARKER)
    try {
      this.#parser.write(part)
      return { items: this.#items, isInvalid: this.#bufferedBytes + this.#bytesSinceToken > MAX_ENTRY_BYTES }
    } catch {
      return { items: this.#items, isInvalid: true }
    }
  }

  #emitEntry(entry: unknown): void {
    for (const items of findInValue(entry)) this.#items.push(items)
    this.#bufferedBytes = this.#openOffsets.at(-1) ?? 0
    this.#hadMarker ||= this.#entryHasMarker
    this.#entryHasMarker = false
  }
}
