import { BACKGROUND_GROUP, type GroupTimeline, SELF_GROUP } from '../analysis/group-profile'
import { BACKGROUND_ROUTE, type Owner, type Route, SELF } from '../instrumentation/context/owner'
import { formatWork } from '../model/format'

/** 48 MB of address space, of which only the written pages are resident. */
const MAX_ENTRIES = 8_000_000
const MAX_NAMES = 10_000

/** Records each change of route while a profile runs. When it is full, the profile ends there. */
export class ProfileTimeline {
  readonly #offsets: Uint32Array
  readonly #nameIndexes: Uint16Array
  readonly #names = [SELF_GROUP, BACKGROUND_GROUP]
  readonly #routeIndexes = new Map([[BACKGROUND_ROUTE, 1]])
  readonly #originTime: number
  #length = 0
  #fullOffset = Infinity

  /** @param originTime The time of offset 0, in milliseconds. */
  constructor(originTime: number, capacity = MAX_ENTRIES) {
    this.#originTime = originTime
    this.#offsets = new Uint32Array(capacity)
    this.#nameIndexes = new Uint16Array(capacity)
  }

  get isFull(): boolean {
    return this.#fullOffset !== Infinity
  }

  add(time: number, owner: Owner, route: Route): void {
    if (this.isFull) return
    const offset = this.#getOffset(time)
    const nameIndex = owner === SELF ? 0 : (this.#routeIndexes.get(route) ?? this.#addRoute(route))
    if (this.#length > 0 && nameIndex === this.#nameIndexes[this.#length - 1]) return
    if (this.#length === this.#offsets.length || nameIndex >= MAX_NAMES || offset >= 2 ** 32) {
      this.#fullOffset = offset
      return
    }
    this.#offsets[this.#length] = offset
    this.#nameIndexes[this.#length++] = nameIndex
  }

  finish(endTime: number): GroupTimeline {
    return {
      offsets: this.#offsets.subarray(0, this.#length),
      nameIndexes: this.#nameIndexes.subarray(0, this.#length),
      names: this.#names,
      endOffset: Math.min(this.#fullOffset, this.#getOffset(endTime))
    }
  }

  #getOffset(time: number): number {
    return Math.max(0, Math.round((time - this.#originTime) * 1000))
  }

  #addRoute(route: Route): number {
    return this.#routeIndexes.getOrInsert(route, this.#names.push(formatWork(route.name)) - 1)
  }
}
