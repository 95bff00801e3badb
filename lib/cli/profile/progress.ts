import { isInteractive, renderLine, truncateLine } from '../terminal'

const BAR_WIDTH = 24
const REFRESH_INTERVAL_MS = 100
const CLEAR_LINE = '\r\x1b[K'

export function formatProgress(elapsedMs: number, durationMs: number): string {
  if (elapsedMs >= durationMs) return 'Waiting for the app to send the profile'
  const bar = '█'.repeat(Math.round((BAR_WIDTH * elapsedMs) / durationMs)).padEnd(BAR_WIDTH, '░')
  return `Profiling ${bar} ${(elapsedMs / 1000).toFixed(1)} of ${durationMs / 1000} s`
}

/** Draws on stderr until disposed, if that is a terminal. */
export function showProgress(durationMs: number): Disposable | undefined {
  const { stderr } = process
  if (!isInteractive(stderr)) return undefined
  const startTime = performance.now()
  const timer = setInterval(() => {
    const line = truncateLine([formatProgress(performance.now() - startTime, durationMs)], (stderr.columns || 80) - 1)
    stderr.write(CLEAR_LINE + renderLine(line, stderr))
  }, REFRESH_INTERVAL_MS)
  return {
    [Symbol.dispose]() {
      clearInterval(timer)
      stderr.write(CLEAR_LINE)
    }
  }
}
