import type { IntervalStats } from '../detectors/loop-stats'
import { getEpochTime } from '../instrumentation/clock'
import { runInTrace } from '../instrumentation/context/trace'
import type { DescribedAlert } from '../model/alert'
import { type Finding, FORMAT_VERSION, LOG_KEYS } from '../model/finding'
import type { Pacing } from '../model/protect'
import { addToRemainder, type Summary } from '../model/summary'
import { writeAlert } from './alert-line'
import { LogLimit } from './log-limit'
import { createDigest, fitsInLine, type Logger, truncateStrings, writeFinding } from './log-line'
import { formatRepeatsMessage } from './messages/finding'
import { formatPacingMessage } from './messages/pacing'
import { formatSummaryMessage } from './messages/summary'
import type { Delivery, Reporter } from './reporter'

const WINDOW_MS = 60_000
/** A killed process loses the suppressed findings of at most this interval. */
const FLUSH_INTERVAL_MS = 10_000

/** One Fastify instance's log. */
export class Log implements Reporter {
  readonly #logger: Logger
  readonly #requestIdKey: string
  readonly #limit = new LogLimit()
  /** Under the preload the start line is deferred to the first tick, because the app's tests may count log lines. */
  #isStartDeferred: boolean
  #windowStart: number | undefined
  #flushTime = 0

  constructor(logger: Logger, requestIdKey: string, isPreloaded = false) {
    this.#isStartDeferred = isPreloaded
    this.#logger = logger
    this.#requestIdKey = requestIdKey
  }

  /** The start line distinguishes a service without findings from one without the plugin. */
  start(): void {
    if (!this.#isStartDeferred) this.#logStart()
  }

  #logStart(): void {
    this.#isStartDeferred = false
    const started = { version: FORMAT_VERSION, time: getEpochTime() }
    this.#logger.info({ [LOG_KEYS.started]: started }, 'fastify-loopwatch is watching the event loop.')
  }

  finding(finding: Finding, { owner, isLogged }: Partial<Delivery> = {}): void {
    if (!isLogged && this.#limit.admit(finding))
      runInTrace(owner?.trace, () => writeFinding(this.#logger, finding, this.#requestIdKey))
  }

  alert(alert: DescribedAlert): void {
    writeAlert(this.#logger, alert)
  }

  summary(summary: Summary): void {
    if (this.#isStartDeferred) return
    const record = truncateStrings(summary)
    const message = formatSummaryMessage(record)
    // The cheapest routes lose their hotspots first, and then join the remainder.
    for (const row of record.routes.toReversed()) if (!fitsInLine(record, message)) row.hotspots = []
    for (const row of record.routes.filter(({ method, operation }) => method ?? operation).reverse()) {
      if (fitsInLine(record, message)) break
      record.routes.splice(record.routes.indexOf(row), 1)
      addToRemainder(record.routes, row)
    }
    this.#logger.info({ ...createDigest('summary'), [LOG_KEYS.summary]: record }, message)
  }

  pacing(pacing: Pacing): void {
    const record = truncateStrings(pacing)
    this.#logger.warn(
      { ...createDigest(`pacing ${pacing.state}`), [LOG_KEYS.pacing]: record },
      formatPacingMessage(record)
    )
  }

  tick({ end }: Pick<IntervalStats, 'end'>): void {
    if (this.#isStartDeferred) this.#logStart()
    if (this.#windowStart === undefined) this.#windowStart = this.#flushTime = end
    if (end - this.#flushTime >= FLUSH_INTERVAL_MS) {
      this.#flushTime = end
      this.flush()
    }
    if (end - this.#windowStart >= WINDOW_MS) {
      this.#windowStart = end
      this.#limit.startWindow()
    }
  }

  flush(): void {
    for (const repeats of this.#limit.takeRepeats().map(truncateStrings)) {
      const message = formatRepeatsMessage(repeats)
      while (repeats.routes?.length && !fitsInLine(repeats, message)) repeats.routes.pop()
      this.#logger.warn({ ...createDigest(`repeats ${repeats.fingerprint}`), [LOG_KEYS.repeats]: repeats }, message)
    }
  }
}
