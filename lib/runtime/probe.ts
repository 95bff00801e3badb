import type { ClassifiedPart } from '../analysis/classify-stall'
import type { Owner } from '../instrumentation/context/owner'
import type { SyncCall } from '../instrumentation/stacks/call-sites'
import type { Finding } from '../model/finding'

/** Receives the classified work behind the findings, before any threshold or allow rule. The test guard is one. */
export interface Probe {
  /** Work that is longer than this reaches `onWork`. */
  minWorkMs: number
  /** A request or job begins. Called in the context that started it. */
  onBegin(owner: Owner): void
  onWork(part: ClassifiedPart, owner: Owner): void
  onSyncCall(call: SyncCall, finding: Finding): void
  onFinding(finding: Finding, owner: Owner | undefined): void
}
