import type { ServedSnapshot } from '../readers'
import { renderLine, truncateLine } from '../terminal'
import { type DashboardState, renderDashboard } from './dashboard'
import type { Outage, View } from './view'

// The second screen, no cursor, and no wrapping: a line of wide characters would push the others down.
const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l'
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l'
const HOME = '\x1b[H'
const CLEAR_LINE = '\x1b[2K'
const CLEAR_BELOW = '\x1b[J'
const QUIT_KEYS = ['q', 'Q', '\x03', '\x04']
/** For a terminal that does not tell its size. */
const DEFAULT_SIZE = { columns: 80, rows: 24 }

/** Takes over the terminal at its first drawing, and gives it back when the process ends. */
export class ScreenView implements View {
  #state: DashboardState
  #entered = false

  constructor(address: string) {
    this.#state = { address }
  }

  showSnapshot(snapshot: ServedSnapshot): void {
    this.#state = { ...this.#state, snapshot, outage: undefined }
    this.#draw()
  }

  showOutage(outage: Outage): void {
    this.#state = { ...this.#state, outage }
    this.#draw()
  }

  close(): void {
    if (!this.#entered) return
    this.#entered = false
    process.stdout.write(LEAVE)
    if (process.stdin.isTTY) process.stdin.setRawMode(false).pause()
  }

  #enter(): void {
    this.#entered = true
    process.stdout.write(ENTER)
    process.stdout.on('resize', () => this.#draw())
    process.once('exit', () => this.close())
    for (const signal of ['SIGINT', 'SIGTERM'] as const) {
      process.once(signal, () => {
        this.close()
        process.kill(process.pid, signal)
      })
    }
    if (!process.stdin.isTTY) return
    process.stdin.setRawMode(true).on('data', (keys) => {
      if (QUIT_KEYS.includes(keys.toString())) process.exit()
    })
  }

  #draw(): void {
    if (!this.#entered) this.#enter()
    const { stdout } = process
    const width = stdout.columns || DEFAULT_SIZE.columns
    const height = stdout.rows || DEFAULT_SIZE.rows
    const lines = renderDashboard(this.#state, height).map(
      (line) => CLEAR_LINE + renderLine(truncateLine(line, width), stdout)
    )
    stdout.write(HOME + lines.join('\n') + (lines.length < height ? `\n${CLEAR_BELOW}` : ''))
  }
}
