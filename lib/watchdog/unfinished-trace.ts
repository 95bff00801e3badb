// Builds the trace of a stall that has not ended, from what the blocked thread last published in shared memory.

import { getEpochTime } from '../instrumentation/clock'
import type { RouteLabel } from '../instrumentation/context/owner'
import { Flag, Time } from '../instrumentation/shared-state'
import type { CallLabel } from '../instrumentation/stacks/call-sites'
import { sumMs } from '../model/math'
import type { Stage } from '../model/stage'
import {
  createCallTimes,
  type Freeze,
  type Sample,
  type Segment,
  Source,
  type StallTrace,
  type TraceOwner
} from '../model/stall-trace'
import { addThreadTime, getThreadTimeDelta, ZERO_THREAD_TIME } from '../model/thread-time'
import { isWritingToStdio } from './kernel'
import { resolveStack } from './source-files'
import { data, now, shared, watchedClock } from './thread'

const MAX_READ_ATTEMPTS = 50
/** Owners past this limit count as background work. */
const MAX_OWNERS = 1000
const MAX_FREEZES = 1000

const { flags, times } = shared

/** The watched thread may be writing as we read, should it have resumed just now. */
function parseJson<Label>(text: string): Label | undefined {
  try {
    return JSON.parse(text) as Label
  } catch {
    return undefined
  }
}

/** All fields are of one segment, or there is no result: a request's id must never go out with another's route. */
function readSegment() {
  for (let attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
    const sequence = Atomics.load(flags, Flag.Sequence)
    const [traceId, endTime] = [shared.traceId.read(), times[Time.OwnerEnd]]
    const segment = {
      start: times[Time.SegmentStart],
      stage: flags[Flag.Stage] as Stage,
      source: flags[Flag.Source] as Source,
      isInFlight: flags[Flag.OwnerId] !== 0 && flags[Flag.OwnerInFlight] === 1,
      label: shared.route.read(),
      owner: {
        id: flags[Flag.OwnerId],
        hasOthers: flags[Flag.OwnerHasOthers] === 1,
        ...(endTime < Infinity && { endTime })
      },
      request: { id: shared.requestId.read(), ...(traceId !== '' && { traceId, spanId: shared.spanId.read() }) }
    }
    if (sequence % 2 === 0 && sequence === Atomics.load(flags, Flag.Sequence)) return segment
  }
  return undefined
}

export class UnfinishedTrace {
  readonly beatCount = flags[Flag.BeatCount]
  readonly start = Math.min(times[Time.BeatDue], times[Time.SegmentStart])
  readonly #limits = { thresholdMs: times[Time.ThresholdMs], hangMs: times[Time.HangMs] }
  readonly routes: RouteLabel[] = [{ name: {}, ...this.#limits, requestIdKey: '' }]
  readonly #owners: TraceOwner[] = [{ kind: 'background', id: 0, routeIndex: 0 }]
  readonly #routeIndexes = new Map<string, number>()
  /** One for each owner id, and one for each long background callback by its negative start time. */
  readonly #segments = new Map<number, Segment>()
  readonly #samples: Sample[] = []
  readonly #freezes: Freeze[] = []
  #current: Segment | undefined
  #polledUntil = this.start
  /** Thread time is known only from the first poll on. */
  readonly #first = { time: now(), threadTime: watchedClock.read() }

  /** Charges the time since the last poll to the owner that has the loop now. */
  poll(samples: Sample[], freeze: Freeze | undefined): void {
    this.#samples.push(...samples)
    if (freeze !== undefined && this.#freezes.length < MAX_FREEZES) this.#freezes.push(freeze)
    const read = readSegment()
    if (read === undefined) return
    const [start, end] = [this.#polledUntil, now()]
    const isShortBackground = read.owner.id === 0 && read.start > start
    const id = read.owner.id || -read.start
    const key = isShortBackground || (this.#segments.size >= MAX_OWNERS && !this.#segments.has(id)) ? 0 : id
    const segment = this.#segments.getOrInsertComputed(key, () => ({
      start: Math.min(start, read.start),
      end,
      ms: 0,
      step: 0,
      stage: read.stage,
      source: key === 0 ? Source.Merged : key < 0 ? Source.Io : read.source,
      ownerIndex: key > 0 ? this.#addOwner(read) : 0,
      threadTime: ZERO_THREAD_TIME
    }))
    const delayedCount = flags[Flag.InFlightCount] - Number(read.isInFlight)
    this.#current = Object.assign(segment, { end, ms: segment.ms + end - start, stage: read.stage, delayedCount })
    this.#polledUntil = end
  }

  toStallTrace(): StallTrace {
    const end = this.#polledUntil
    const frozenMs = sumMs(this.#freezes.filter(({ start }) => start >= this.#first.time))
    const delta = getThreadTimeDelta(this.#first.threadTime, watchedClock.read())
    const segments = Array.from(this.#segments.values(), (segment): Segment => {
      const runningMs = segment.ms * (1 - sumMs(this.#freezes) / (end - this.start))
      const factor = Math.max(0, runningMs) / Math.max(1, now() - this.#first.time - frozenMs)
      // A thread that has slept throughout has had no slice either.
      const threadTime = addThreadTime({ ...ZERO_THREAD_TIME, slices: 1 }, delta, factor)
      const callTimes = { ...createCallTimes(), ioMs: segment === this.#current ? this.#getCallMs() : 0 }
      return { ...segment, threadTime, callTimes }
    })
    const call = this.#getCallMs() > 0 ? parseJson<CallLabel>(shared.call.read()) : undefined
    const calls = call && [
      { ...call, ms: this.#getCallMs(), start: times[Time.CallStart], ownerIndex: this.#current?.ownerIndex ?? 0 }
    ]
    return {
      id: this.beatCount,
      start: this.start,
      end,
      epochOffsetMs: getEpochTime() - now(),
      limits: this.#limits,
      routes: this.routes,
      owners: this.#owners,
      segments,
      oversleptMs: 0,
      delayedCount: flags[Flag.InFlightCount],
      answeredCount: 0,
      samples: [...this.#samples, ...this.#getPendingSample()].map(resolveStack),
      calls: calls?.map(resolveStack) ?? [],
      freezes: this.#freezes,
      collections: [],
      markings: [],
      forkTimes: [],
      hasSchedulerStats: watchedClock.hasSchedulerStats,
      hasTimekeeper: true,
      isDebuggerAttached: flags[Flag.InspectorPort] !== 0 && times[Time.NoDebugger] < this.start,
      isWritingToStdio: isWritingToStdio(data.threadDirectory)
    }
  }

  #addOwner({ label, owner, request }: NonNullable<ReturnType<typeof readSegment>>): number {
    const route = parseJson<RouteLabel>(label)
    if (route === undefined) return 0
    const routeIndex = this.#routeIndexes.getOrInsertComputed(label, () => this.routes.push(route) - 1)
    const kind = route.name.method === undefined ? { kind: 'job' as const } : { kind: 'request' as const, request }
    return this.#owners.push({ ...owner, ...kind, routeIndex }) - 1
  }

  /** The duration of the sync call in progress, if there is one. */
  #getCallMs(): number {
    return flags[Flag.CallStep] === flags[Flag.Step] ? now() - times[Time.CallStart] : 0
  }

  /** The time that the sampler has waited for a native call, of which the earlier samples say nothing. */
  #getPendingSample(): Sample[] {
    if (flags[Flag.Capturing] === 0) return []
    const [start, end, step] = [times[Time.LastRequest], now(), flags[Flag.Step]]
    const range = { start, requestTime: start, end, ms: end - start }
    return [{ ...range, step, ownerId: 0, stack: [], isLate: true, isOutsideCallbacks: step === 0 }]
  }
}
