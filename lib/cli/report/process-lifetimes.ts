import type { LogRecord } from './input/parsed-item'
import type { Writer } from './model'
import { getWriterKey } from './occurrences'

export const MAX_PROCESSES = 100_000
/** An app logs its own start-up lines up to this long before the plugin's start record. */
const MAX_STARTUP_MS = 60_000

interface Lifetime {
  lastTime: number
  /** The latest interval longer than `MAX_STARTUP_MS` without a line. */
  gap?: { from: number; to: number }
  /** A restarted container reuses its host name and pid. `previousEnd` is the last line of the previous process. */
  restarts: { time: number; previousEnd: number }[]
}

/** The latest time at which the record shows that its process was running. */
function getRecordTime(record: LogRecord): number {
  switch (record.type) {
    case 'finding':
      return record.finding.time + record.finding.durationMs
    case 'repeats':
      return record.repeats.lastTime
    case 'summary':
      return record.summary.time
    case 'alert':
      return record.alert.time
    case 'pacing':
      return record.pacing.time
    case 'dropped':
      return 0
    case 'started':
    case 'time':
      return record.time
  }
}

/** Tracks the last line of each process. */
export class ProcessLifetimes {
  readonly #lifetimes = new Map<string, Lifetime>()
  #restartCount = 0

  add(record: LogRecord): void {
    const time = getRecordTime(record)
    const key = getWriterKey(record.writer)
    if (this.#lifetimes.size >= MAX_PROCESSES && !this.#lifetimes.has(key)) return
    const lifetime = this.#lifetimes.getOrInsertComputed(key, () => ({ lastTime: time, restarts: [] }))
    if (time - lifetime.lastTime > MAX_STARTUP_MS) lifetime.gap = { from: lifetime.lastTime, to: time }
    if (record.type === 'started' && this.#restartCount++ < MAX_PROCESSES) {
      const { gap, lastTime } = lifetime
      const previousEnd = gap && Math.abs(time - gap.to) <= MAX_STARTUP_MS ? gap.from : lastTime
      lifetime.restarts.push({ time, previousEnd: Math.min(previousEnd, time) })
    }
    lifetime.lastTime = Math.max(lifetime.lastTime, time)
  }

  /** The time of the last line of the process that was running at `time`. */
  getEndTime(writer: Writer, time: number): number {
    const { lastTime = time, restarts = [] } = this.#lifetimes.get(getWriterKey(writer)) ?? {}
    const endTime = restarts.reduce(
      (end, restart) => (restart.time > time ? Math.min(end, restart.previousEnd) : end),
      lastTime
    )
    return Math.max(time, endTime)
  }
}
