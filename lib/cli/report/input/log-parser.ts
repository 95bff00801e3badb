import { CsvRow, findJsonCellIndex } from './csv-row'
import { EMPTIED_MARKER, findInText, MARKER } from './find-records'
import { JsonDocument, MAX_ENTRY_BYTES, opensJson } from './json-document'
import { type LineListener, LineScanner, MAX_LINE_BYTES } from './line-scanner'
import { type ParsedItem, type SkippedItem, TRUNCATED } from './parsed-item'

const OVERSIZED: SkippedItem = {
  type: 'oversized',
  reason: `it is over ${MAX_LINE_BYTES / 2 ** 20} MiB, and is not JSON with entries under ${MAX_ENTRY_BYTES / 2 ** 20} MiB`
}

export interface ItemListener {
  onItem(item: ParsedItem, lineNumber: number): void
  /** While this is false, lines without a record of the plugin are not decoded. */
  needsLineTimes(): boolean
}

/**
 * Reads one file line by line. A line that opens JSON or a CSV cell hands the next lines to that parser, until the
 * value ends or breaks. So no format is guessed for a whole file, and titles, warnings or joined files do no harm.
 */
export class LogParser implements LineListener {
  markers = [MARKER, EMPTIED_MARKER]
  readonly #scanner = new LineScanner(this)
  readonly #listener: ItemListener
  #open: JsonDocument | CsvRow | undefined
  #invalidLine = 0
  #bytes = 0
  #isJournal = false

  constructor(listener: ItemListener) {
    this.#listener = listener
  }

  push(chunk: Buffer): void {
    // Each marker costs a pass over the file, and every line of a journal export has a `MESSAGE` key.
    if (this.#bytes < MAX_LINE_BYTES) this.#isJournal ||= chunk.includes('"MESSAGE"')
    else if (!this.#isJournal) this.markers = [MARKER]
    this.#bytes += chunk.length
    this.#scanner.push(chunk)
  }

  /** Returns the number of lines. */
  end(): number {
    this.#scanner.end()
    const open = this.#open
    if (open instanceof JsonDocument ? open.isUnfinished : open?.hasRecords)
      this.#listener.onItem(TRUNCATED, this.#scanner.lines)
    return this.#scanner.lines
  }

  get needsEveryLine(): boolean {
    return this.#open?.isOpen === true || this.#listener.needsLineTimes()
  }

  onLine(line: string, lineNumber: number): void {
    if (this.#open?.isOpen && this.#writeLine(this.#open, line, lineNumber)) return
    const cellIndex = findJsonCellIndex(line)
    if (cellIndex >= 0 && this.#writeLine(new CsvRow(), line.slice(cellIndex), lineNumber)) return
    if (opensJson(line) && this.#writeLine(new JsonDocument(), line, lineNumber)) return
    this.#emit(findInText(line), lineNumber)
  }

  onPiece(piece: Buffer, lineNumber: number): void {
    if (lineNumber === this.#invalidLine) return
    const document = this.#open instanceof JsonDocument ? this.#open : new JsonDocument()
    const { items, isInvalid } = document.write(piece)
    this.#emit(isInvalid ? [...items, OVERSIZED] : items, lineNumber)
    this.#open = isInvalid ? undefined : document
    if (isInvalid) this.#invalidLine = lineNumber
  }

  /** Returns false if the line is still to be read. */
  #writeLine(value: JsonDocument | CsvRow, line: string, lineNumber: number): boolean {
    const hadRecords = value.hasRecords
    const { items, isInvalid } = value.write(line)
    const isRead = !isInvalid || items.length > 0
    this.#emit(items, lineNumber)
    if (isInvalid && (isRead ? value.hasRecords : hadRecords && value.isOpen))
      this.#listener.onItem(TRUNCATED, lineNumber)
    this.#open = isInvalid ? undefined : value
    return isRead
  }

  #emit(items: ParsedItem[], lineNumber: number): void {
    for (const item of items) this.#listener.onItem(item, lineNumber)
  }
}
