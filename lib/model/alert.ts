import type { Cause, FORMAT_VERSION, Kind, Library, Origin, WorkName } from './finding'

export const ALERT_NAMES = ['lag', 'utilization', 'blocked', 'threadpool', 'pool'] as const

export type AlertName = (typeof ALERT_NAMES)[number]

/** One of the problems that cost the most time in an alert's window. */
export interface AlertCulprit extends WorkName {
  /** Absent for a route that is listed for its loop time alone. */
  kind?: Kind
  cause?: Cause
  origin?: Origin
  library?: Library
  fingerprint?: string
  advice?: string
  totalMs: number
}

export interface Alert {
  version: typeof FORMAT_VERSION
  name: AlertName
  state: 'firing' | 'resolved'
  /** When it entered this state, in milliseconds since the epoch. */
  time: number
  /** When it fired. */
  since: number
  /** Milliseconds for `lag`, `threadpool` and `pool`; a share from 0 to 1 for the others. */
  value: number
  threshold: number
  culprits: AlertCulprit[]
}

/** As the plugin gives it. An alert that is read back from a log may lack its sentence. */
export interface DescribedAlert extends Alert {
  /** The alert in a sentence, for a chat message or a page. */
  message: string
}
