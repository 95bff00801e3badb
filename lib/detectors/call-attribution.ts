// Turns an owner, and a stack that it left, into the fields of a finding.

import { type AttributionCandidate, describeCandidate } from '../analysis/attribution'
import { findLibrary } from '../analysis/library'
import type { Owner } from '../instrumentation/context/owner'
import { readStack, type StackMark } from '../instrumentation/stacks/stack'
import type { Finding, Frame } from '../model/finding'
import { isAppFrame } from '../model/frames'
import { AFTER_REPLY_MS, type Stage } from '../model/stage'

/** A call that was made earlier, such as the one that acquired a connection. */
export interface RecordedCall {
  readonly owner: Owner
  readonly stage: Stage
  readonly isUncertain: boolean
  readonly mark: StackMark | undefined
}

export type ResolveStack = (stack: Frame[]) => Frame[]

/** @param owner A request or a job. */
export function createCandidate(owner: Owner, stage: Stage, isUncertain: boolean): AttributionCandidate {
  const { method, route, operation } = owner.route.name
  if (method === undefined) return { operation, stage, isUncertain }
  const request: AttributionCandidate['request'] = { id: owner.requestId, method }
  if (route !== undefined) request.route = route
  if (owner.trace !== undefined) Object.assign(request, { traceId: owner.trace.traceId, spanId: owner.trace.spanId })
  return { request, operation, stage, isUncertain }
}

export function getSourceLocation(stack: Frame[]): Pick<Finding, 'origin' | 'library' | 'stack'> {
  const [origin, library] = [stack.find(isAppFrame), findLibrary([{ ms: 1, stack }])]
  return { ...(origin && { origin }), ...(library && { library }), ...(stack.length > 0 && { stack }) }
}

/** Whether a call at `time` came too long after its owner's reply to be certainly for it. */
export const isLongAfterReply = ({ endTime = Infinity }: Owner, time: number): boolean =>
  time - endTime > AFTER_REPLY_MS

/** Libraries often reach the call after an await of their own, so the app's line may be one that awaits them. */
export function attributeCall(
  { owner, stage, isUncertain, mark }: RecordedCall,
  resolveStack: ResolveStack
): Pick<Finding, 'request' | 'operation' | 'origin' | 'stack'> {
  const { library: _library, ...location } = getSourceLocation(mark ? resolveStack(readStack(mark, true)) : [])
  // The stack may be truncated, so only the stage gives the same phase each time.
  return { ...(!owner.isBackground && describeCandidate(createCandidate(owner, stage, isUncertain))), ...location }
}
