// Holds what the watchdog has posted, and joins it with a stall's segments into a StallTrace.

import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { now } from '../../instrumentation/clock'
import { BACKGROUND, BACKGROUND_ROUTE, type Owner, type Route, SELF } from '../../instrumentation/context/owner'
import type { DelayedRequests } from '../../instrumentation/loop/delayed-requests'
import type { GcObserver } from '../../instrumentation/loop/gc-observer'
import type { RecordedSegment } from '../../instrumentation/loop/segments'
import type { StackResolver } from '../../instrumentation/stacks/stack-resolver'
import type { Frame } from '../../model/finding'
import { getOverlapMs, type TimeRange } from '../../model/math'
import {
  type Freeze,
  type Limits,
  type Sample,
  Source,
  type StallTrace,
  type TraceOwner,
  type WeightedStack
} from '../../model/stall-trace'

/** The watched thread's own record of a stall. */
export interface RecordedStall extends TimeRange {
  segments: RecordedSegment[]
  calls: readonly (WeightedStack & { owner: Owner; start: number })[]
  oversleptMs: number
  /** Present if the time outside the long segments passed the threshold too. */
  delayed?: DelayedRequests
  answeredCount: number
  /** Taken when the stall ends, as requests that begin later must not count. */
  ownersWithOthers: Set<Owner>
}

/** A trace, and the live objects behind its indexes. */
export interface LinkedTrace {
  trace: StallTrace
  owners: Owner[]
  routes: Route[]
}

export interface TraceBuilderDependencies {
  limits: Readonly<Limits>
  resolver: StackResolver
  gcObserver: GcObserver
  toEpochTime(time: number): number
  readEnvironment(
    start: number
  ): Pick<StallTrace, 'heap' | 'hasSchedulerStats' | 'hasTimekeeper' | 'isDebuggerAttached'>
}

const MAX_FORKS = 1000

function getOwnerKind(owner: Owner): TraceOwner['kind'] {
  if (owner.isBackground) return owner.isConnection ? 'connection' : owner === SELF ? 'self' : 'background'
  return owner.isRequest ? 'request' : 'job'
}

const getCalls = ({ calls, segments }: RecordedStall): RecordedStall['calls'] => [
  ...calls,
  ...segments.flatMap(({ owner, start, nativeCalls = [] }) => nativeCalls.map((call) => ({ ...call, owner, start })))
]

/** Gives each distinct item an index. */
function createIndex<Item>(first: Item): [items: Item[], getIndex: (item: Item) => number] {
  const [items, indexes] = [[first], new Map([[first, 0]])]
  return [items, (item) => indexes.getOrInsertComputed(item, () => items.push(item) - 1)]
}

export class TraceBuilder implements Disposable {
  readonly #dependencies: TraceBuilderDependencies
  #samples: Sample[] = []
  #freezes: Freeze[] = []
  #forkTimes: number[] = []
  #lastId = 0

  constructor(dependencies: TraceBuilderDependencies) {
    this.#dependencies = dependencies
    subscribe('child_process', this.#onFork)
  }

  [Symbol.dispose](): void {
    unsubscribe('child_process', this.#onFork)
  }

  add(samples: Sample[], freeze: Freeze | undefined): void {
    this.#samples.push(...samples)
    if (freeze !== undefined) this.#freezes.push(freeze)
  }

  discardBefore(time: number): void {
    if (this.#forkTimes.length > 0) this.#forkTimes = this.#forkTimes.filter((forkTime) => forkTime >= time)
    if ((this.#samples[0]?.end ?? time) < time) this.#samples = this.#samples.filter(({ end }) => end >= time)
    if ((this.#freezes[0]?.end ?? time) < time) this.#freezes = this.#freezes.filter(({ end }) => end >= time)
  }

  /** Whether every stack of the stall can be resolved without reading a large file. */
  isReady(stall: RecordedStall): boolean {
    const stacks = [...this.#getSamples(stall), ...getCalls(stall)].map(({ stack }) => stack)
    const declarations = new Set(stall.segments.flatMap(({ owner }) => owner.route.declaration?.frame ?? []))
    return [...stacks, [...declarations]].filter((stack) => !this.#dependencies.resolver.isReady(stack)).length === 0
  }

  build(stall: RecordedStall): LinkedTrace {
    const { limits, resolver, gcObserver, toEpochTime, readEnvironment } = this.#dependencies
    const { start, end, oversleptMs } = stall
    const [owners, getOwnerIndex] = createIndex(BACKGROUND)
    const [routes, getRouteIndex] = createIndex(BACKGROUND_ROUTE)
    const segments = stall.segments.map(({ owner, route, delayed, nativeCalls: _nativeCalls, ...segment }) => ({
      ...segment,
      // The owner of a merged segment only stands for its route.
      ownerIndex: getOwnerIndex(segment.source === Source.Merged && route === BACKGROUND_ROUTE ? BACKGROUND : owner),
      ...(delayed && { delayedCount: delayed.count })
    }))
    const calls = getCalls(stall).map(({ owner, start, ms, stack, call }) => {
      return { ownerIndex: getOwnerIndex(owner), start, ms, call, stack: resolver.resolve(stack) }
    })
    const traceOwners: TraceOwner[] = []
    // The list grows as connections add the owners that they resumed.
    for (const owner of owners) {
      const { id, route, requestId, trace, endTime, resumed = BACKGROUND } = owner
      const ids = trace && { traceId: trace.traceId, spanId: trace.spanId }
      traceOwners.push({
        kind: getOwnerKind(owner),
        id,
        routeIndex: getRouteIndex(route),
        ...(owner.isRequest && { request: { id: requestId, ...ids } }),
        ...(endTime !== undefined && { endTime }),
        ...(stall.ownersWithOthers.has(owner) && { hasOthers: true }),
        ...(resumed !== BACKGROUND && { resumedIndex: getOwnerIndex(resumed) })
      })
    }
    const syncForkTimes = calls.filter(({ call }) => call?.startsWith('child_process.')).map((call) => call.start)
    const trace: StallTrace = {
      id: ++this.#lastId,
      start,
      end,
      epochOffsetMs: toEpochTime(start) - start,
      limits: { ...limits },
      routes: routes.map((route) => this.#describeRoute(route)),
      owners: traceOwners,
      segments,
      oversleptMs,
      delayedCount: stall.delayed?.count ?? 0,
      answeredCount: stall.answeredCount,
      samples: this.#getSamples(stall).map((sample) => ({ ...sample, stack: resolver.resolve(sample.stack) })),
      calls,
      freezes: this.#freezes.filter((freeze) => getOverlapMs(freeze, stall) > 0),
      ...gcObserver.getRanges(stall),
      forkTimes: [...this.#forkTimes, ...syncForkTimes],
      ...readEnvironment(start)
    }
    return { trace, owners, routes }
  }

  #describeRoute({ name, label, declaration, appId }: Route): StallTrace['routes'][number] {
    const { limits, resolver } = this.#dependencies
    const { thresholdMs, hangMs } = appId === 0 ? limits : label
    const [frame] = declaration ? resolver.resolve([declaration.frame]) : ([] as Frame[])
    return { name, thresholdMs, hangMs, ...(declaration && frame && { declaration: { ...declaration, frame } }) }
  }

  #getSamples(range: TimeRange): Sample[] {
    return this.#samples.filter((sample) => getOverlapMs(sample, range) > 0)
  }

  /** Node publishes this just before each asynchronous `spawn`, `exec` or `fork`. */
  readonly #onFork = (): void => {
    if (this.#forkTimes.length < MAX_FORKS) this.#forkTimes.push(now())
  }
}
