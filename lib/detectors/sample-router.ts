// Finds the route of each sample that was taken outside a stall.

import type { Route } from '../instrumentation/context/owner'
import type { RouteRange } from '../instrumentation/loop/trace-buffer'
import type { StackResolver } from '../instrumentation/stacks/stack-resolver'
import { getOverlapMs, rankBy, sumMs, type TimeRange } from '../model/math'
import type { Sample, WeightedStack } from '../model/stall-trace'

/** A sample arrives within a beat or two, unless the sampler is starved. */
const RETENTION_MS = 50
const SOURCE_MAP_TIMEOUT_MS = 5000
/** The interrupt is served at an unknown moment of the capture, so one route must have had nearly all of that. */
const MIN_ROUTE_SHARE = 0.7

function findRoute({ requestTime: start, end }: Sample, ranges: RouteRange[]): Route | undefined {
  // A range's idle time follows its work.
  const busy = ranges.filter((range) => range.start < end && range.start + range.ms > start)
  // A stack that was requested of an idle loop is that of whatever woke it.
  if (busy[0] === undefined || busy[0].start > start) return undefined
  const overlaps = busy.map((range) => ({
    route: range.route,
    ms: getOverlapMs({ start: range.start, end: range.start + range.ms }, { start, end })
  }))
  return rankBy(overlaps, ({ route }) => route).find(({ ms }) => ms > sumMs(overlaps) * MIN_ROUTE_SHARE)?.route
}

export class SampleRouter {
  readonly #resolver: StackResolver
  readonly #onSample: (route: Route, sample: WeightedStack) => void
  #ranges: RouteRange[] = []
  #received: Sample[] = []
  #routed: { route: Route; sample: Sample }[] = []

  constructor(resolver: StackResolver, onSample: (route: Route, sample: WeightedStack) => void) {
    this.#resolver = resolver
    this.#onSample = onSample
  }

  addRanges(ranges: RouteRange[]): void {
    const end = ranges.at(-1)?.end
    if (end !== undefined) this.#ranges = this.#ranges.filter((range) => range.end > end - RETENTION_MS).concat(ranges)
  }

  addSamples(samples: Sample[]): void {
    this.#received.push(...samples)
  }

  beat({ end }: TimeRange): void {
    if (this.#received.length + this.#routed.length === 0) return
    // Those of the beat that has just begun wait for its ranges.
    const { complete = [], waiting = [] } = Object.groupBy(this.#received, (each) =>
      each.requestTime < end ? 'complete' : 'waiting'
    )
    this.#received = waiting
    for (const sample of complete) {
      const route = findRoute(sample, this.#ranges)
      if (route !== undefined) this.#routed.push({ route, sample })
    }
    for (const { route, sample } of this.#routed.splice(0)) {
      if (this.#resolver.isReady(sample.stack))
        this.#onSample(route, { ...sample, stack: this.#resolver.resolve(sample.stack) })
      else if (end - sample.end < SOURCE_MAP_TIMEOUT_MS) this.#routed.push({ route, sample })
    }
  }
}
