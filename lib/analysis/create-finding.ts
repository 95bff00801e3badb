import { type Finding, FORMAT_VERSION, getAttributedWork } from '../model/finding'
import { isNodeFrame } from '../model/frames'
import { round } from '../model/math'
import { getProjectPath } from '../model/paths'
import { getAdvice } from './advice'

export type FindingDraft = Omit<Finding, 'version' | 'fingerprint' | 'advice'> & { advice?: string }

/** 64 bits from two FNV-1a lanes. Loading `node:crypto` for this would cost each watchdog thread megabytes. */
function hashText(text: string): string {
  let high = 0x811c9dc5
  let low = 0x01000193
  for (let index = 0; index < text.length; index++) {
    high = Math.imul(high ^ text.charCodeAt(index), 0x01000193)
    low = Math.imul(low ^ text.charCodeAt(index), 0x5bd1e995) ^ (low >>> 15)
  }
  return [high, low].map((lane) => (lane >>> 0).toString(16).padStart(8, '0')).join('')
}

/** Where the problem lies, by the best sign there is. */
function getLocationKey(draft: FindingDraft): string | undefined {
  const { kind, request, origin, library, stack } = draft
  // The hottest line of a saturated loop changes from one second to the next.
  if (kind === 'saturation') return undefined
  const frame = origin ?? (kind === 'sync-io' ? stack?.find((each) => !isNodeFrame(each)) : undefined)
  if (frame !== undefined) return `${frame.function} ${getProjectPath(frame.file)}`
  if (Object.keys(getAttributedWork(draft)).length === 0) return library?.package
  // Making a large result and sending it are one problem, and either may take longer. Taking in a request is another.
  return request?.phase === 'parsing' || request?.phase === 'validation' ? request.phase : undefined
}

/** It has nothing that changes with a deploy or a machine: no line number, and no directory above the project. */
function createFingerprint(draft: FindingDraft): string {
  const { kind, cause, call, pool, deadlock, returned } = draft
  const { method, route, operation } = getAttributedWork(draft)
  // A sync call is one problem whichever route reaches it.
  const subject = kind === 'sync-io' ? [call] : [method, route, operation]
  // One piece of work can be a chain in one run and a single callback in the next.
  const nature = cause === 'microtasks' ? 'cpu' : cause
  // The note that a leak came back has a fingerprint of its own, or the leak's repeats would keep it out of the log.
  const variant = deadlock ? 'deadlock' : returned ? 'returned' : nature
  return hashText(JSON.stringify([kind, variant, subject, getLocationKey(draft), pool?.name]))
}

export const roundDuration = (ms: number): number => round(ms, ms < 1 ? 3 : 1)

export function createFinding(draft: FindingDraft): Finding {
  return {
    version: FORMAT_VERSION,
    ...draft,
    durationMs: roundDuration(draft.durationMs),
    fingerprint: createFingerprint(draft),
    advice: draft.advice ?? getAdvice(draft)
  }
}
