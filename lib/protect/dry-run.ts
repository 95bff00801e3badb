import type { EventLoop } from './dispatcher'
import type { Flow } from './wait-estimator'

/** Costs vary, so a flow still counts as backlogged for this fraction of its cost after its predicted end. */
const END_TOLERANCE = 0.25

/** Predicts waits while every request runs at once. Requests that one turn of the loop reads were all waiting at its start. */
export class DryRun {
  readonly #loop: EventLoop
  /** For each flow: when its work ends, and whether its latest task arrived before the previous one had ended. */
  readonly #flows = new WeakMap<Flow, { endTime: number; isContiguous: boolean }>()
  #turn = { loopCount: -1, startTime: 0 }
  #endTime = 0

  constructor(loop: EventLoop) {
    this.#loop = loop
  }

  /** Returns the predicted wait. A task that would wait longer than `maxWaitMs` adds nothing to the backlog. */
  submit(flow: Flow, maxWaitMs: number): number {
    const loopCount = this.#loop.getLoopCount()
    if (loopCount !== this.#turn.loopCount) this.#turn = { loopCount, startTime: this.#loop.now() }
    const waitMs = Math.max(0, this.#endTime - this.#turn.startTime)
    if (waitMs <= maxWaitMs) this.#endTime = this.#turn.startTime + waitMs + flow.costMs
    const endTime = Math.max(this.#endTime, this.#loop.now() + flow.costMs) + flow.costMs * END_TOLERANCE
    this.#flows.set(flow, { endTime, isContiguous: this.#loop.now() < (this.#flows.get(flow)?.endTime ?? 0) })
    return waitMs
  }

  isBacklogged(flow: Flow): boolean {
    const { endTime = 0, isContiguous = false } = this.#flows.get(flow) ?? {}
    return isContiguous && this.#loop.now() < endTime
  }
}
