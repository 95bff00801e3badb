import { findInValue, MARKER, mayContainItems, removeDuplicates } from './find-records'
import { MAX_LINE_BYTES } from './line-scanner'
import type { ParsedItem } from './parsed-item'
import { parseCsv } from './parsers'

/** A quoted cell with JSON in it, whose own quotes are doubled or come in the next line. Valid JSON has no such text. */
const JSON_CELL = /(?:^\ufeff?|[,;\t])"[^"]*\{(?:""[^\s,:\]}]|\s*$)/
/** A quote that neither is doubled nor ends a cell. */
const STRAY_QUOTE = /^[^"]*"(?![,;\t]|\s*$)/

/** Where the first cell with JSON begins, or -1. The cells before it may have begun in an earlier line. */
export const findJsonCellIndex = (line: string) => (line.startsWith('{') ? -1 : line.search(JSON_CELL))

/** Collects one row, which spans lines if a cell does. Rows without JSON are never parsed. */
export class CsvRow {
  #text = ''
  #quotes = 0

  get isOpen(): boolean {
    return this.#quotes % 2 === 1
  }

  get hasRecords(): boolean {
    return this.isOpen && this.#text.includes(MARKER)
  }

  write(line: string): { items: ParsedItem[]; isInvalid: boolean } {
    const unpaired = line.replaceAll('""', '')
    if (this.isOpen && (STRAY_QUOTE.test(unpaired) || this.#text.length > MAX_LINE_BYTES)) {
      return { items: [], isInvalid: true }
    }
    this.#text += `${line}\n`
    this.#quotes += unpaired.split('"').length - 1
    if (this.isOpen || !mayContainItems(this.#text)) return { items: [], isInvalid: false }
    try {
      const cells = parseCsv(this.#text, { bom: true, delimiter: [',', ';', '\t'], relax_column_count: true }).flat()
      return { items: removeDuplicates(cells.map((cell) => findInValue(cell))), isInvalid: false }
    } catch {
      return { items: [], isInvalid: true }
    }
  }
}
