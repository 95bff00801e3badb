import type { Pacing } from '../../model/protect'
import { matchesWorkName } from './filter'
import type { Filter, PacingEpisode, Writer } from './model'
import { getWriterKey } from './occurrences'

export const MAX_PACINGS = 10_000

/** Joins the line that starts some pacing with the one that ends it, in either order. */
export class PacingEpisodes {
  readonly #episodes = new Map<string, PacingEpisode>()
  readonly #filter: Filter

  constructor(filter: Filter) {
    this.#filter = filter
  }

  /** Returns false if `MAX_PACINGS` is reached. */
  add(pacing: Pacing, writer: Writer): boolean {
    const { state, time, since, method, route, operation, dryRun, share, origin, library } = pacing
    if (since >= (this.#filter.until ?? Infinity) || !matchesWorkName(this.#filter, pacing)) return true
    const key = JSON.stringify([getWriterKey(writer), method, route, operation, since])
    if (!this.#episodes.has(key) && this.#episodes.size >= MAX_PACINGS) return false
    if (state === 'started' && this.#episodes.has(key)) return true
    const { held, rejected, abandoned, longestWaitMs } = pacing
    // The counts of the first line are those of its first moments, and would mislead.
    const end = state === 'ended' && { end: { time: Math.max(time, since), held, rejected, abandoned, longestWaitMs } }
    this.#episodes.set(key, { method, route, operation, since, dryRun, share, origin, library, ...end, ...writer })
    return true
  }

  toArray(): PacingEpisode[] {
    return [...this.#episodes]
      .filter(([, { end }]) => (end?.time ?? Infinity) >= (this.#filter.since ?? 0))
      .sort(([keyA, a], [keyB, b]) => a.since - b.since || keyA.localeCompare(keyB, 'en'))
      .map(([, episode]) => episode)
  }
}
