import { describeCandidate, getUncertaintyReason } from '../analysis/attribution'
import { createFinding, roundDuration } from '../analysis/create-finding'
import { getPhase } from '../analysis/phase'
import type { OpenRequests } from '../instrumentation/context/requests'
import type { SyncCall } from '../instrumentation/stacks/call-sites'
import type { StackResolver } from '../instrumentation/stacks/stack-resolver'
import { DEPENDENCY_GRACE_MS } from '../model/callers'
import type { Finding, Frame, Phase } from '../model/finding'
import type { Stage } from '../model/stage'
import { createCandidate, getSourceLocation } from './call-attribution'
import type { Detector, Emit, Observation } from './detector'

export interface SyncIoDependencies {
  resolver: Pick<StackResolver, 'isReady' | 'resolve'>
  requests: OpenRequests
  toEpochTime(time: number): number
  /** Receives every call of a request or job, whatever its duration. Absent while nobody listens. */
  getCallListener(): ((call: SyncCall, finding: Finding) => void) | undefined
}

/** What follows from a call's stack. A hot call site gives a finding for every request, so this is computed once. */
interface Template {
  stage: Stage
  phase: Phase
  /** Whether a call is uncertain, by its other signals. */
  uncertainty: Map<number, boolean>
  finding: Finding
}

/** Calls that wait for their stack to be resolved. Past this many, they are reported with generated positions. */
const MAX_PENDING_CALLS = 10_000

export class SyncIo implements Detector {
  readonly #dependencies: SyncIoDependencies
  readonly #emit: Emit
  readonly #templates = new WeakMap<Frame[], Template>()
  #pending: SyncCall[] = []

  constructor(dependencies: SyncIoDependencies, emit: Emit) {
    this.#dependencies = dependencies
    this.#emit = emit
  }

  /** When the oldest call that is not yet reported began. */
  get pendingSince(): number | undefined {
    return this.#pending[0]?.start
  }

  beat({ calls }: Pick<Observation, 'calls'>): boolean {
    if (calls.length + this.#pending.length === 0) return false
    const { resolver, toEpochTime, getCallListener } = this.#dependencies
    const [epochOffsetMs, onCall] = [toEpochTime(0), getCallListener()]
    for (const call of this.#pending.splice(0).concat(calls)) {
      const { owner, caller, kind, ms, start, stack } = call
      const isFinding = kind === 'io' && (caller === 'app' || ms > DEPENDENCY_GRACE_MS)
      if (owner.isBackground || caller === 'logger' || caller === 'node' || !(isFinding || onCall)) continue
      if (!resolver.isReady(stack) && this.#pending.length < MAX_PENDING_CALLS) {
        this.#pending.push(call)
        continue
      }
      const finding = this.#describeCall(call, epochOffsetMs + Math.round(start))
      onCall?.(call, finding)
      if (isFinding) this.#emit(finding, owner)
    }
    return this.#pending.length > 0
  }

  flush(): void {
    this.beat({ calls: [] })
  }

  #describeCall(call: SyncCall, time: number): Finding {
    const { owner, stage, start, ms, hasOthers } = call
    const { requests } = this.#dependencies
    const { finding, phase, uncertainty } = this.#getTemplate(call)
    const msSinceReply = Math.max(0, start - (owner.endTime ?? Infinity))
    const checkUncertainty = () =>
      getUncertaintyReason({ hasOthers, msSinceReply, stacks: [{ ms: 1, stack: finding.stack ?? [] }] }) !== undefined
    const isUncertain =
      msSinceReply > 0 ? checkUncertainty() : uncertainty.getOrInsertComputed(+hasOthers, checkUncertainty)
    const attribution = describeCandidate(createCandidate(owner, stage, isUncertain))
    if (attribution.request !== undefined) attribution.request.phase = phase
    const delayedRequests = requests.inFlightCount - Number(requests.isInFlight(owner))
    return Object.assign({ ...finding, time, durationMs: roundDuration(ms), delayedRequests }, attribution)
  }

  #getTemplate({ call, stage, stack: rawStack }: SyncCall): Template {
    const stack = this.#dependencies.resolver.resolve(rawStack)
    const cached = this.#templates.get(stack)
    if (cached?.stage === stage && cached.finding.call === call) return cached
    const location = getSourceLocation(stack)
    const finding = createFinding({ kind: 'sync-io', time: 0, durationMs: 0, ...location, call, delayedRequests: 0 })
    const template = { stage, phase: getPhase(stack, stage), uncertainty: new Map(), finding }
    this.#templates.set(stack, template)
    return template
  }
}
