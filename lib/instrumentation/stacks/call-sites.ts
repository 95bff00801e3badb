// Notes where each request made its sync calls.

import { getApiCall, isIoCall } from '../../model/api-calls'
import { type Caller, classifyCaller } from '../../model/callers'
import type { Frame } from '../../model/finding'
import { isAppFrame, isFsWrapperFrame, isNodeFrame } from '../../model/frames'
import type { Stage } from '../../model/stage'
import type { Owner, Route } from '../context/owner'
import type { OpenRequests } from '../context/requests'
import type { SyncApi } from '../patches/sync-apis'
import { encodeJson } from '../shared-state'
import { captureStack } from './stack'

/** All that one request spent at one call site between two heartbeats. */
export interface SyncCall {
  kind: SyncApi['kind']
  call: string
  caller: Caller
  owner: Owner
  stage: Stage
  stack: Frame[]
  /** What the timekeeper is told while the call lasts. */
  label: Uint16Array
  hasOthers: boolean
  start: number
  ms: number
}

/** What the timekeeper reads of the call in progress. */
export interface CallLabel {
  call: string
  stack: Frame[]
}

/** What a stack says of a call, whichever request made it. */
interface CallLocation extends Pick<SyncCall, 'call' | 'caller' | 'stack' | 'label'> {
  api: SyncApi
  key: string
}

/** A stack costs more than a cached read. Past this many in a request's turn, only one call in as many pays. */
const STACKS_PER_TURN = 32
/** A route that makes a call this often in a second, always from one location, then pays for one call in `HOT_CALLS_PER_STACK`. */
const STACKS_PER_SECOND = 10
const HOT_CALLS_PER_STACK = 100
const MAX_CALLS = 10_000
const USUAL_FRAMES = 32
/** For a call so deep inside a package that the usual frames do not reach the app. */
const MAX_FRAMES = 200
/** Calls from one line are one site unless their callers differ within this many frames. */
const CALLERS_IN_KEY = 8

const { random } = Math
/** By chance, as any fixed stride would pass over the same call site in every request. */
const isSampled = (oneIn: number) => random() * oneIn < 1
const locations = new WeakMap<Frame[], CallLocation>()

function findLocation(api: SyncApi, wrapper: Function, limit = USUAL_FRAMES): CallLocation | undefined {
  const stack = captureStack(wrapper, limit)
  const known = locations.get(stack)
  if (known?.api === api) return known
  // Frames with no file count towards the limit, but are left out.
  if (limit < MAX_FRAMES && stack.length > limit / 2 && !stack.some(isAppFrame))
    return findLocation(api, wrapper, MAX_FRAMES)
  const call = getApiCall(stack) ?? (api.isBinding ? undefined : api.call)
  // Node's async functions make a few sync calls of their own.
  if (call === undefined || (api.isBinding && !isIoCall(call))) return undefined
  // One call of the public API may reach several bindings, by several paths through Node.
  const userland = stack.filter((frame) => !isNodeFrame(frame) && !isFsWrapperFrame(frame))
  const key = JSON.stringify([call, userland.slice(0, userland.findIndex(isAppFrame) + 1 + CALLERS_IN_KEY)])
  const label = encodeJson('call', { call, stack: stack.slice(0, stack.findIndex(isAppFrame) + 1) })
  const location = { api, call, caller: classifyCaller(stack), stack, key, label }
  locations.set(stack, location)
  return location
}

/** How one route has used one API lately. */
interface ApiUsage {
  since: number
  stacks: number
  /** Absent once calls have come from two locations. */
  onlyLocation: CallLocation | undefined
}

const usages = new WeakMap<Route, Map<SyncApi, ApiUsage>>()

function findSampledLocation(
  api: SyncApi,
  route: Route,
  wrapper: Function,
  time: number,
  maySkip: boolean
): CallLocation | undefined {
  const byApi = usages.get(route) ?? new Map<SyncApi, ApiUsage>()
  const usage = byApi.get(api)
  if (usage === undefined) {
    const location = findLocation(api, wrapper)
    usages.set(route, byApi.set(api, { since: time, stacks: 1, onlyLocation: location }))
    return location
  }
  if (time - usage.since > 1000) Object.assign(usage, { since: time, stacks: 0 })
  if (
    maySkip &&
    usage.onlyLocation !== undefined &&
    usage.stacks >= STACKS_PER_SECOND &&
    !isSampled(HOT_CALLS_PER_STACK)
  )
    return usage.onlyLocation
  const location = findLocation(api, wrapper)
  usage.stacks++
  if (location?.key !== usage.onlyLocation?.key) usage.onlyLocation = undefined
  return location
}

export class CallSites {
  readonly #requests: OpenRequests
  #calls: SyncCall[] = []
  /** The request whose sites are in `#sites`, and how many calls it has made. */
  #owner: Owner | undefined
  #count = 0
  /** By location, and the latest for each API. Made only for a second call, as most requests make one. */
  #sites: Map<string | SyncApi, SyncCall> | undefined
  #first: { api: SyncApi; key: string; site: SyncCall } | undefined

  constructor(requests: OpenRequests) {
    this.#requests = requests
  }

  /** Those since the last drain. */
  get calls(): readonly SyncCall[] {
    return this.#calls
  }

  drain(): SyncCall[] {
    const calls = this.#calls
    this.#calls = []
    this.#resetOwner(undefined)
    return calls
  }

  /** Runs before the call, because a call that never returns must have been described by then. */
  find(api: SyncApi, owner: Owner, wrapper: Function, time: number, needsStack: boolean): SyncCall | undefined {
    if (owner !== this.#owner) this.#resetOwner(owner)
    const isSkipped = ++this.#count > STACKS_PER_TURN && !needsStack && !isSampled(STACKS_PER_TURN)
    if (this.#first !== undefined) {
      const { api, key, site } = this.#first
      this.#sites ??= new Map<string | SyncApi, SyncCall>().set(key, site).set(api, site)
    }
    if (isSkipped && this.#sites?.has(api)) return this.#sites.get(api)

    const location = needsStack
      ? findLocation(api, wrapper)
      : findSampledLocation(api, owner.route, wrapper, time, this.#count <= STACKS_PER_TURN)
    if (location === undefined) return undefined
    const { call, caller, stack, key, label } = location
    let site = this.#sites?.get(key)
    if (site === undefined) {
      if (this.#calls.length >= MAX_CALLS) return undefined
      site = {
        kind: api.kind,
        call,
        caller,
        owner,
        stage: owner.stage,
        stack,
        label,
        hasOthers: this.#requests.hasOthers(owner),
        start: time,
        ms: 0
      }
      this.#calls.push(site)
      this.#sites?.set(key, site)
      this.#first ??= { api, key, site }
    }
    this.#sites?.set(api, site)
    return site
  }

  #resetOwner(owner: Owner | undefined): void {
    this.#owner = owner
    this.#count = 0
    this.#sites = this.#first = undefined
  }
}
