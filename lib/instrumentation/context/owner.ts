import type { ServerResponse } from 'node:http'
import type { Span, SpanContext } from '@opentelemetry/api'
import type { Delay } from '../../model/delay'
import type { WorkName } from '../../model/finding'
import { AFTER_REPLY_MS, Stage } from '../../model/stage'
import type { Limits, RouteDeclaration } from '../../model/stall-trace'
import { encodeJson } from '../shared-state'

/** What the timekeeper needs to know of a route to report a hang. */
export interface RouteLabel extends Limits {
  name: WorkName
  requestIdKey: string
}

/** One method of one route of one app. An operation, a kind of job and all background work each count as one too. */
export class Route {
  /** Loop time, and requests or jobs ended, since the last heartbeat. */
  recentMs = 0
  recentCount = 0
  isRecent = false
  /** Present when the route sets its own threshold. */
  ownThresholdMs: number | undefined
  /** The route whose figures include this one's. Operations past their limit share one. */
  countedAs: Route = this
  /** For an operation, the route that it belongs to. */
  base: Route | undefined
  declaration: RouteDeclaration | undefined
  readonly name: WorkName
  encodedLabel: Uint16Array

  /** @param appId A number, so that a route's figures do not retain its app. 0 for background work. */
  constructor(
    public label: RouteLabel,
    readonly appId = 0
  ) {
    this.name = label.name
    this.encodedLabel = encodeJson('route', label)
  }

  get thresholdMs(): number {
    return this.label.thresholdMs
  }

  setLimits(limits: Limits): void {
    this.label = { ...this.label, ...limits }
    this.encodedLabel = encodeJson('route', this.label)
  }
}

export const BACKGROUND_ROUTE: Route = new Route({ name: {}, thresholdMs: 0, hangMs: 0, requestIdKey: '' })

/** A stall as seen by the requests that waited for it. */
export interface DelayingStall {
  ms: number
  /** Absent until the stall has been classified. */
  behind: Delay['behind'] | undefined
}

/** The request or job that some work belongs to. Timers and promises may retain one for long, so it stays small. */
export class Owner {
  /** Tags its stack samples. 0 unless it is a request or a job. */
  id = 0
  stage: Stage = Stage.BeforeHandler
  /** Its index in the list of open requests. */
  index = -1
  /** How many requests and jobs had ended when it began. */
  predecessorCount = 0
  /** When it replied, or when the job ended. */
  endTime: number | undefined = undefined
  /** Up to the last fold of the trace buffer. */
  loopMs = 0
  /** For a connection: the request or job that its callback resumed, or `BACKGROUND` if there were several. */
  resumed: Owner | undefined = undefined
  trace: SpanContext | undefined = undefined
  /** Present while it is open. */
  span: Span | undefined = undefined
  /** The stalls that it waited for. */
  delay: { totalMs: number; longest: DelayingStall } | undefined = undefined
  /** The value in AsyncLocalStorage. */
  readonly context: Context = new Context(this)

  constructor(
    public route: Route,
    readonly requestId = '',
    /** Present while the request is open. */
    public response?: ServerResponse
  ) {}

  get isBackground(): boolean {
    return this.route.appId === 0
  }

  /** It stands for one exchange on a connection whose user is unknown. */
  get isConnection(): boolean {
    return this.isBackground && this !== BACKGROUND && this !== SELF
  }

  get isRequest(): boolean {
    return this.route.name.method !== undefined
  }

  get isOpen(): boolean {
    return this.isRequest ? this.response !== undefined : !this.isBackground && this.endTime === undefined
  }

  /** The route whose figures include its work at `time`. */
  getRouteAt(time: number): Route {
    return this.endTime !== undefined && time - this.endTime > AFTER_REPLY_MS ? BACKGROUND_ROUTE : this.route.countedAs
  }
}

/** Node stores the context on timers. A private field is out of reach when the app prints or freezes those. */
export class Context {
  readonly #owner: Owner

  constructor(owner: Owner) {
    this.#owner = owner
  }

  get owner(): Owner {
    return this.#owner
  }
}

/** Work that no request started, or whose request is unknown. */
export const BACKGROUND: Owner = new Owner(BACKGROUND_ROUTE)

/** Our own reporting, and the user's callbacks in it. Never a finding: a slow `onFinding` would report itself for ever. */
export const SELF: Owner = new Owner(BACKGROUND_ROUTE)
