/** A finding with full stacks is some tens of kilobytes. */
export const MAX_LINE_BYTES = 1024 * 1024

const NEWLINE = 0x0a
const RETURN = 0x0d
const SPACE = 0x20
const COMMA = 0x2c
const BRACKET = 0x5b
const BRACE = 0x7b

export interface LineListener {
  readonly markers: string[]
  /** While true, lines without a marker are decoded too. */
  readonly needsEveryLine: boolean
  onLine(line: string, lineNumber: number): void
  /** A line past the limit comes in pieces, and is never held whole. */
  onPiece(piece: Buffer, lineNumber: number): void
}

/** Whether JSON may go on in the next line. */
function endsInsideJson(bytes: Buffer, start: number, end: number): boolean {
  let last = end - 1
  while (last > start && (bytes[last] === RETURN || bytes[last] === SPACE)) last--
  return bytes[last] === BRACE || bytes[last] === BRACKET || bytes[last] === COMMA
}

/** Splits bytes into lines, and decodes only the few that hold a marker or may open a longer value. */
export class LineScanner {
  readonly #listener: LineListener
  #lines = 0
  /** The line that the last chunk left open. */
  #open: Buffer[] = []
  #openBytes = 0

  constructor(listener: LineListener) {
    this.#listener = listener
  }

  get lines(): number {
    return this.#lines
  }

  /** The chunk must be no longer than the limit on a line. */
  push(chunk: Buffer): void {
    const firstEnd = chunk.indexOf(NEWLINE)
    if (firstEnd === -1) return this.#extendOpenLine(chunk)
    this.#extendOpenLine(chunk.subarray(0, firstEnd))
    this.#closeOpenLine()
    const restStart = chunk.lastIndexOf(NEWLINE) + 1
    this.#scan(chunk.subarray(firstEnd + 1, restStart))
    this.#extendOpenLine(chunk.subarray(restStart))
  }

  end(): void {
    if (this.#openBytes > 0) this.#closeOpenLine()
  }

  /** Each line in `bytes` has its newline. */
  #scan(bytes: Buffer): void {
    const positions = this.#listener.markers.map(() => -1)
    let nextMarkerIndex = -1
    for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
      if (nextMarkerIndex < start) nextMarkerIndex = this.#findMarker(bytes, start, positions)
      end = bytes.indexOf(NEWLINE, start)
      this.#lines++
      if (nextMarkerIndex < end || endsInsideJson(bytes, start, end) || this.#listener.needsEveryLine) {
        this.#listener.onLine(bytes.toString('utf8', start, end), this.#lines)
      }
    }
  }

  /** `positions` remembers where each marker comes next, so that no byte is searched twice for it. */
  #findMarker(bytes: Buffer, from: number, positions: number[]): number {
    for (const [index, marker] of this.#listener.markers.entries()) {
      if ((positions[index] ?? -1) >= from) continue
      const position = bytes.indexOf(marker, from)
      positions[index] = position === -1 ? bytes.length : position
    }
    return Math.min(...positions)
  }

  #extendOpenLine(piece: Buffer): void {
    this.#open.push(piece)
    this.#openBytes += piece.length
    if (this.#openBytes <= MAX_LINE_BYTES) return
    for (const held of this.#open.splice(0)) this.#listener.onPiece(held, this.#lines + 1)
  }

  #closeOpenLine(): void {
    if (this.#openBytes > MAX_LINE_BYTES) this.#lines++
    else this.#scan(Buffer.concat([...this.#open, Buffer.from('\n')]))
    this.#open = []
    this.#openBytes = 0
  }
}
