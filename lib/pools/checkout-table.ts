// The waiters and holders of one pool. It has no clock: every time is an argument.

import type { Route } from '../instrumentation/context/owner'
import type { TimeRange } from '../model/math'
import type { Queue } from './adapter'
import { LinkedList, type ListNode } from './linked-list'

export interface CheckoutEntry {
  readonly route: Route
  partition: string | undefined
  state: 'waiting' | 'held' | 'ended'
  requestTime: number
  acquireTime: number
  /** Undefined if it waits for a connection to open, not for a holder. */
  queue: Queue | undefined
  /** Whether it is included in the open count of `partition`. */
  isCounted: boolean
}

export interface Hold extends TimeRange {
  route: Route
  partition: string | undefined
}

/** Reached only by a process that is already failing, or by an adapter that never ends its checkouts. */
export const MAX_ENTRIES = 100_000
const MAX_PAST_HOLDS = 10_000

const toHold = ({ route, partition, acquireTime }: CheckoutEntry, end: number): Hold => ({
  route,
  partition,
  start: acquireTime,
  end
})

export const isInPartitionOf = ({ partition: scope }: Queue, { partition }: Pick<Hold, 'partition'>): boolean =>
  scope === undefined ||
  partition === scope ||
  (partition?.startsWith(scope) === true && partition[scope.length] === '/')

export class CheckoutTable<Entry extends CheckoutEntry & ListNode<Entry>> {
  readonly waiting = new LinkedList<Entry>()
  readonly held = new LinkedList<Entry>()
  readonly #openCounts = new Map<string, number>()
  #queuedCount = 0
  /** Holds that ended while an entry was queued, ordered by `end`. */
  #pastHolds: Hold[] = []
  #completeSince = -Infinity

  get openCount(): number {
    return this.waiting.size + this.held.size
  }

  get partitionCount(): number {
    return this.#openCounts.size
  }

  get oldestQueued(): Entry | undefined {
    return this.#queuedCount > 0 ? this.waiting.find(({ queue }) => queue !== undefined) : undefined
  }

  /** At `MAX_ENTRIES`, `entry` is dropped and its state remains `ended`. */
  add(entry: Entry, time: number): void {
    if (this.openCount >= MAX_ENTRIES) return
    entry.state = 'waiting'
    entry.requestTime = time
    this.waiting.append(entry)
  }

  /** Moves `entry` into `partition`, and returns the number of waiters and holders that are counted there. */
  countInPartition(entry: Entry, partition: string): number {
    if (entry.state === 'ended') return 0
    entry.partition = partition
    entry.isCounted = true
    return this.#updateOpenCount(partition, 1)
  }

  enqueue(entry: Entry, queue: Queue): void {
    entry.queue = queue
    this.#queuedCount++
  }

  acquire(entry: Entry, time: number): void {
    this.#removeWaiter(entry)
    entry.state = 'held'
    entry.acquireTime = time
    this.held.append(entry)
  }

  end(entry: Entry, time: number): void {
    if (entry.state === 'waiting') this.#removeWaiter(entry)
    else this.#removeHolder(entry, time)
    entry.state = 'ended'
    if (entry.isCounted) this.#updateOpenCount(entry.partition as string, -1)
  }

  /** The holds that delayed `queue` during `wait`, and the part of `wait` for which none has been discarded. */
  getHolds(queue: Queue, wait: TimeRange): { holds: Hold[]; range: TimeRange } {
    const holds = this.#pastHolds.concat(this.held.toArray().map((entry) => toHold(entry, wait.end)))
    return {
      holds: holds.filter((hold) => isInPartitionOf(queue, hold)),
      range: { start: Math.min(wait.end, Math.max(wait.start, this.#completeSince)), end: wait.end }
    }
  }

  discardHoldsBefore(time: number): void {
    if ((this.#pastHolds[0]?.end ?? time) < time) this.#pastHolds = this.#pastHolds.filter(({ end }) => end >= time)
  }

  #removeHolder(entry: Entry, time: number): void {
    this.held.remove(entry)
    if (this.#queuedCount === 0 || this.#pastHolds.push(toHold(entry, time)) <= MAX_PAST_HOLDS) return
    this.#completeSince = (this.#pastHolds.splice(0, MAX_PAST_HOLDS / 2).at(-1) as Hold).end
  }

  #removeWaiter(entry: Entry): void {
    this.waiting.remove(entry)
    if (entry.queue !== undefined) this.#queuedCount--
  }

  #updateOpenCount(partition: string, delta: number): number {
    const count = (this.#openCounts.get(partition) ?? 0) + delta
    if (count === 0) this.#openCounts.delete(partition)
    else this.#openCounts.set(partition, count)
    return count
  }
}
