import type { Alert } from '../../model/alert'
import type { AlertEpisode, Filter, Period, Writer } from './model'
import { getWriterKey } from './occurrences'
import type { ProcessLifetimes } from './process-lifetimes'

export const MAX_ALERTS = 10_000

export const getAlertPeriod = ({ since, resolvedTime, lastSeenTime }: AlertEpisode): Period => ({
  from: since,
  to: resolvedTime ?? lastSeenTime ?? since
})

const isUnresolved = (episode?: AlertEpisode) => episode !== undefined && episode.resolvedTime === undefined

/** Joins the line that fires an alert with the one that resolves it, in either order. */
export class AlertEpisodes {
  unresolvedCount = 0
  readonly #episodes = new Map<string, AlertEpisode>()
  readonly #filter: Filter

  constructor(filter: Filter) {
    this.#filter = filter
  }

  /** Returns false if `MAX_ALERTS` is reached. */
  add({ name, state, time, since, value, threshold, culprits }: Alert, writer: Writer): boolean {
    const key = `${getWriterKey(writer)} ${name} ${since}`
    const existing = this.#episodes.get(key)
    const resolvedTime = state === 'resolved' ? Math.max(time, since) : existing?.resolvedTime
    if (since >= (this.#filter.until ?? Infinity)) return true
    if (!existing && this.#episodes.size >= MAX_ALERTS) return false
    // Only the firing record has the value and the culprits that triggered the alert.
    const details = existing && state === 'resolved' ? existing : { name, since, value, threshold, culprits, ...writer }
    const episode = { ...details, resolvedTime }
    this.#episodes.set(key, episode)
    this.unresolvedCount += Number(isUnresolved(episode)) - Number(isUnresolved(existing))
    return true
  }

  toArray(lifetimes: ProcessLifetimes): AlertEpisode[] {
    const episodes = [...this.#episodes.values()].sort(
      (a, b) => a.since - b.since || a.name.localeCompare(b.name, 'en')
    )
    // A process cannot fire an alert that is still firing, so a later episode is an upper bound too.
    const nextSince = new Map<string, number>()
    for (const episode of episodes.toReversed()) {
      const key = `${getWriterKey(episode)} ${episode.name}`
      if (isUnresolved(episode)) {
        episode.lastSeenTime = Math.min(lifetimes.getEndTime(episode, episode.since), nextSince.get(key) ?? Infinity)
      }
      nextSince.set(key, episode.since)
    }
    return episodes.filter((episode) => getAlertPeriod(episode).to >= (this.#filter.since ?? 0))
  }
}
