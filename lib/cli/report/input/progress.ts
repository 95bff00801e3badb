import { formatMegabytes, formatShare } from '../../format'
import { isInteractive } from '../../terminal'

/** A short read shows nothing at all. */
const REDRAW_MS = 300
const CLEAR_LINE = '\r\x1b[K'

/** One line on standard error, if that is a terminal. */
export class Progress {
  readonly #totalBytes: number | undefined
  #bytes = 0
  #drawTime = performance.now()
  #visible = false

  constructor(totalBytes: number | undefined) {
    this.#totalBytes = totalBytes
  }

  advance(bytes: number): void {
    this.#bytes += bytes
    if (!isInteractive(process.stderr) || performance.now() - this.#drawTime < REDRAW_MS) return
    const total = this.#totalBytes
    const ofTotal = total ? ` of ${formatMegabytes(total)} (${formatShare(Math.min(1, this.#bytes / total))})` : ''
    process.stderr.write(`${CLEAR_LINE}Read ${formatMegabytes(this.#bytes)}${ofTotal}`)
    this.#drawTime = performance.now()
    this.#visible = true
  }

  clear(): void {
    if (this.#visible) process.stderr.write(CLEAR_LINE)
  }
}
