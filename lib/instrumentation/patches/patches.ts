// All that we replace in the host while an app is open. The table in docs/how-it-works.md is checked against this list.

import type { ThreadClock } from '../loop/thread-clock'
import { syncCalls } from './sync-calls'
import { patchSyncDrivers } from './sync-drivers'

export interface AppliedPatch {
  undo(): void
}

/** One with no `apply` is put on single objects as they come, and ends with them or with their app. */
export const PATCHES: { name: string; apply?(clock: ThreadClock): AppliedPatch }[] = [
  { name: 'Sync I/O', apply: (clock) => ({ undo: syncCalls.start(clock) }) },
  {
    name: 'Sync database drivers',
    apply() {
      const drivers = patchSyncDrivers()
      return { undo: () => drivers[Symbol.dispose]() }
    }
  },
  // See own-events.ts.
  { name: "A request's events" },
  // See detectors/pools/adapters.
  { name: 'Watched pools' }
]
