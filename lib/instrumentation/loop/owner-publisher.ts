// A blocked thread can tell the timekeeper nothing, so each segment publishes its owner when it begins.

import type { Source } from '../../model/stall-trace'
import type { Owner } from '../context/owner'
import { COUNTER_MASK, type OpenRequests } from '../context/requests'
import { Flag, type SharedState, Time } from '../shared-state'

export class OwnerPublisher {
  readonly #shared: SharedState
  readonly #requests: OpenRequests
  /** Text is slow to write, so only what has changed is written. */
  #id = 0
  #label: Uint16Array | undefined
  #trace: Owner['trace']

  constructor(shared: SharedState, requests: OpenRequests) {
    this.#shared = shared
    this.#requests = requests
  }

  publish(owner: Owner, source: Source, start: number): void {
    const { flags, times } = this.#shared
    const sequence = flags[Flag.Sequence] | 1
    flags[Flag.Sequence] = sequence
    times[Time.SegmentStart] = start
    flags[Flag.OwnerId] = owner.id
    if (owner.id !== 0) {
      flags[Flag.Source] = source
      flags[Flag.Stage] = owner.stage
      flags[Flag.OwnerInFlight] = this.#requests.isInFlight(owner) ? 1 : 0
      flags[Flag.OwnerHasOthers] = this.#requests.hasOthers(owner) ? 1 : 0
      times[Time.OwnerEnd] = owner.endTime ?? Infinity
      this.#publishText(owner)
    }
    flags[Flag.Sequence] = (sequence + 1) & COUNTER_MASK
  }

  #publishText({ id, requestId, route: { encodedLabel }, trace }: Owner): void {
    const shared = this.#shared
    if (id !== this.#id) {
      this.#id = id
      shared.requestId.write(requestId)
    }
    if (encodedLabel !== this.#label) {
      this.#label = encodedLabel
      shared.route.writeEncoded(encodedLabel)
    }
    if (trace !== this.#trace) {
      this.#trace = trace
      shared.traceId.write(trace?.traceId ?? '')
      shared.spanId.write(trace?.spanId ?? '')
    }
  }
}
