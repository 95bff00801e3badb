import type { Span } from '@opentelemetry/api'
import type { IntervalStats } from '../detectors/loop-stats'
import type { Owner } from '../instrumentation/context/owner'
import type { DescribedAlert } from '../model/alert'
import type { Delay } from '../model/delay'
import type { Finding } from '../model/finding'
import type { NewCounts, Pacing } from '../model/protect'
import type { Summary } from '../model/summary'

/** The context that each reporter receives with a finding. */
export interface Delivery {
  /** The request or job that the finding is attributed to. */
  owner: Owner | undefined
  /** Another app of this thread, or the timekeeper, has already logged the finding. */
  isLogged: boolean
  /** Returns the one clone of the finding that is passed to app code, which may mutate it. */
  copy(): Finding
}

/** An output. Its exceptions are caught, and affect neither the app nor other reporters. */
export interface Reporter {
  start?(): void
  finding?(finding: Finding, delivery: Delivery): void
  alert?(alert: DescribedAlert): void
  /** `protect` has started or stopped pacing a route, operation or job. */
  pacing?(pacing: Pacing): void
  /** The increments of `protect`'s counters since the last call. */
  pacingCounts?(counts: NewCounts): void
  summary?(summary: Summary): void
  /** The span of a request or job is about to end. */
  spanEnd?(span: Span, loopMs: number, delay: Delay | undefined): void
  /** Called about once a second. The values of `interval` are final. */
  tick?(interval: IntervalStats): void
  /** Writes all buffered output. */
  flush?(): void
  stop?(): void
}
