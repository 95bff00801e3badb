import type { Period, Writer } from './model'
import { getWriterKey, type Occurrences } from './occurrences'

/** Each is kept whole, with its stack, until the input ends. */
export const MAX_HANGS = 5000
/** Only the longest stalls can be the end of a hang. The list grows to twice this before it is truncated. */
const MAX_STALLS = 2 * MAX_HANGS

interface Stall extends Writer, Period {
  problemKey: string
  worstMs: number
  /** How many more hangs it can account for. */
  unmatchedCount: number
}

/**
 * The watchdog logs a hang repeatedly, and if the loop recovers the app logs the same time as a block.
 * The two write to different streams, so they may come in any order, and are paired only at the end.
 */
export class HangMatcher {
  readonly #hangsByWriter = new Map<string, Occurrences[]>()
  #count = 0
  #stalls: Stall[] = []
  #shortestKeptMs = 0

  /** Returns false if `MAX_HANGS` is reached. */
  addHang(hang: Occurrences): boolean {
    const key = getWriterKey(hang.writer)
    const hangs = this.#hangsByWriter.get(key) ?? []
    const existing = hangs.findLast(
      ({ period }) => containsMidpoint(period, hang.period) || containsMidpoint(hang.period, period)
    )
    if (existing) {
      if (existing.worstMs < hang.worstMs) Object.assign(existing, hang)
      return true
    }
    if (this.#count >= MAX_HANGS) return false
    this.#count++
    hangs.push(hang)
    this.#hangsByWriter.set(key, hangs)
    return true
  }

  addStall({ writer, period, lastStart, worstMs, count }: Occurrences, problemKey: string): void {
    if (worstMs <= this.#shortestKeptMs) return
    const { hostname, pid } = writer
    this.#stalls.push({
      hostname,
      pid,
      from: period.from,
      to: lastStart + worstMs,
      problemKey,
      worstMs,
      unmatchedCount: count
    })
    if (this.#stalls.length < 2 * MAX_STALLS) return
    this.#stalls = this.#stalls.sort((a, b) => b.worstMs - a.worstMs).slice(0, MAX_STALLS)
    this.#shortestKeptMs = this.#stalls.at(-1)?.worstMs ?? 0
  }

  /** Each hang, with the key of the problem that already counts its time if there is one. */
  *pair(): Iterable<[hang: Occurrences, problemKey: string | undefined]> {
    // Shorter periods go first: a single block is a more specific match than a repeats record.
    const stalls = this.#stalls.sort((a, b) => a.to - a.from - (b.to - b.from))
    for (const hang of [...this.#hangsByWriter.values()].flat()) {
      const stall = stalls.find((candidate) => isRecoveryOf(candidate, hang))
      if (stall) stall.unmatchedCount--
      yield [hang, stall?.problemKey]
    }
  }
}

/** The records of one stall have slightly different start times, so exact containment would be too strict. */
function containsMidpoint(outer: Period, inner: Period): boolean {
  const middle = (inner.from + inner.to) / 2
  return outer.from <= middle && middle <= outer.to
}

function isRecoveryOf(stall: Stall, { period, worstMs, writer }: Occurrences): boolean {
  return (
    containsMidpoint(stall, period) &&
    stall.worstMs >= worstMs / 2 &&
    stall.unmatchedCount > 0 &&
    isEqualOrUnknown(stall.pid, writer.pid) &&
    isEqualOrUnknown(stall.hostname, writer.hostname)
  )
}

/** The app's logger may omit the `pid` and `hostname` that the watchdog writes. */
const isEqualOrUnknown = <Value>(a: Value, b: Value) => a === undefined || b === undefined || a === b
