import type { Owner } from '../instrumentation/context/owner'
import type { Beat } from '../instrumentation/loop/heartbeat'
import type { Recording } from '../instrumentation/loop/recorder'
import type { SyncCall } from '../instrumentation/stacks/call-sites'
import type { Finding } from '../model/finding'
import type { IntervalStats } from './loop-stats'

/** What was recorded between two heartbeats, before any classification. */
export interface Observation extends Beat, Recording {
  calls: SyncCall[]
}

/** Times are those of the observations, so a test can simulate them. */
export interface Detector {
  /** Returns true when it needs the next beat soon. */
  beat?(observation: Observation): boolean | void
  tick?(interval: IntervalStats): void
  /** Receives the findings of the other detectors. */
  onFinding?(finding: Finding): void
  /** Reports what is pending, without another iteration of the loop. */
  flush?(): void
  stop?(): void
}

/** `owner` is the request or job that the finding names, if any. */
export type Emit = (finding: Finding, owner?: Owner) => void
