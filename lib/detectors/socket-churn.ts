import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import type { Socket } from 'node:net'
import { CHURN_ADVICE, CHURN_WINDOW_MS, ChurnCounter, MAX_REUSABLE_AGE_MS } from '../analysis/churn'
import { createFinding } from '../analysis/create-finding'
import type { Route } from '../instrumentation/context/owner'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import { runSafely } from '../instrumentation/failure'
import { OutboundConnection } from '../instrumentation/outbound-connection'
import { markStack } from '../instrumentation/stacks/stack'
import { attributeCall, isLongAfterReply, type RecordedCall, type ResolveStack } from './call-attribution'
import type { Detector, Emit } from './detector'

interface Destination {
  counter: ChurnCounter<OutboundConnection>
  /** The calls that replaced a discarded connection. Undefined once the churn is reported. */
  calls: RecordedCall[] | undefined
  start: number
  end: number
}

export interface SocketChurnDependencies {
  now(): number
  toEpochTime(time: number): number
  resolveStack: ResolveStack
}

/** Across all routes. A crawler or a webhook sender reaches any number of origins. */
const MAX_DESTINATIONS = 1000
/** Each new connection scans the destinations of its route. */
const MAX_DESTINATIONS_PER_ROUTE = 20
/** Each heartbeat scans the connections whose owner is open. */
const MAX_OWNED_CONNECTIONS = 1000
const MAX_CALLS = 10
/** HTTP clients have deep stacks. */
const FRAME_LIMIT = 48

export class SocketChurn implements Detector {
  readonly #dependencies: SocketChurnDependencies
  readonly #emit: Emit
  readonly #subscriptions = new DisposableStack()
  readonly #destinations = new Map<Route, Map<string, Destination>>()
  readonly #connections = new WeakMap<Socket, OutboundConnection>()
  readonly #ownedConnections = new Set<OutboundConnection>()
  #destinationCount = 0

  constructor(dependencies: SocketChurnDependencies, emit: Emit) {
    this.#dependencies = dependencies
    this.#emit = emit
    const recordHttpRequest = (socket: Socket) => this.#connections.get(socket)?.recordHttpRequest(getCurrentOwner())
    this.#subscribe<{ socket: Socket }>('net.client.socket', ({ socket }) => this.#trackSocket(socket))
    this.#subscribe<{ socket: Socket }>('undici:client:sendHeaders', ({ socket }) => recordHttpRequest(socket))
    this.#subscribe<{ response: { socket: Socket } }>('http.client.response.finish', ({ response }) =>
      recordHttpRequest(response.socket)
    )
  }

  beat({ end }: { end: number }): void {
    for (const connection of this.#ownedConnections) {
      if (connection.owner.endTime === undefined && end - connection.openTime <= MAX_REUSABLE_AGE_MS) continue
      connection.recordOwnerEnd()
      this.#ownedConnections.delete(connection)
    }
  }

  tick({ end }: { end: number }): void {
    for (const [route, destinations] of this.#destinations) {
      for (const [origin, destination] of destinations) {
        if (destination.counter.isChurn) this.#reportChurn(destination)
        if (end - destination.start < CHURN_WINDOW_MS) continue
        destinations.delete(origin)
        this.#destinationCount--
      }
      if (destinations.size === 0) this.#destinations.delete(route)
    }
  }

  flush(): void {
    this.tick({ end: Infinity })
  }

  stop(): void {
    this.#subscriptions.dispose()
  }

  #subscribe<Message>(channelName: string, onMessage: (message: Message) => void): void {
    const subscriber = (message: unknown) => runSafely(() => onMessage(message as Message))
    subscribe(channelName, subscriber)
    this.#subscriptions.defer(() => void unsubscribe(channelName, subscriber))
  }

  /** Runs inside `socket.connect()`: the caller and the discarded connections are known now, the origin only later. */
  #trackSocket(socket: Socket): void {
    const owner = getCurrentOwner()
    if (owner.isBackground || this.#connections.has(socket)) return
    const time = this.#dependencies.now()
    const connection = new OutboundConnection(socket, owner, time)
    this.#connections.set(socket, connection)
    const discardedConnections = new Set(
      [...(this.#destinations.get(owner.route)?.values() ?? [])]
        .flatMap(({ counter, calls }) => (calls === undefined ? [] : counter.getReusableConnections(time)))
        .filter(({ isDiscarded }) => isDiscarded)
    )
    const mark = discardedConnections.size > 0 ? markStack(this.#trackSocket, FRAME_LIMIT) : undefined
    const call = { owner, stage: owner.stage, isUncertain: isLongAfterReply(owner, time), mark }
    let host: string | undefined
    const setHost = (_error: unknown, _address: string, _family: unknown, name: string) => (host = name)
    const countConnection = () => {
      // Its closure would retain `discardedConnections`, and through them every earlier socket.
      socket.off('lookup', setHost)
      // The origin may come from request data, so it is only a key and is never reported.
      const destination = this.#getDestination(
        owner.route,
        `${host ?? socket.remoteAddress}:${socket.remotePort}`,
        time
      )
      if (destination?.calls === undefined || this.#ownedConnections.size >= MAX_OWNED_CONNECTIONS) return
      this.#ownedConnections.add(connection)
      destination.end = Math.max(destination.end, time)
      const isReplacement = destination.counter.addConnection(connection, discardedConnections)
      if (isReplacement && destination.calls.length < MAX_CALLS) destination.calls.push(call)
    }
    socket.once('lookup', setHost).once('connect', () => runSafely(countConnection))
  }

  #getDestination(route: Route, origin: string, time: number): Destination | undefined {
    const destinations = this.#destinations.getOrInsertComputed(route, () => new Map())
    const isFull = this.#destinationCount >= MAX_DESTINATIONS || destinations.size >= MAX_DESTINATIONS_PER_ROUTE
    if (!isFull && !destinations.has(origin)) {
      destinations.set(origin, { counter: new ChurnCounter(), calls: [], start: time, end: time })
      this.#destinationCount++
    }
    return destinations.get(origin)
  }

  #reportChurn(destination: Destination): void {
    const { counter, calls, start, end } = destination
    destination.calls = undefined
    // A client with a queue opens some connections from the callbacks of others, with no app frame on the stack.
    const call =
      calls?.find((candidate) => attributeCall(candidate, this.#dependencies.resolveStack).origin !== undefined) ??
      calls?.[0]
    if (call === undefined) return
    const finding = createFinding({
      kind: 'socket-churn',
      time: this.#dependencies.toEpochTime(start),
      durationMs: end - start,
      ...attributeCall(call, this.#dependencies.resolveStack),
      opened: counter.openedCount,
      delayedRequests: 0,
      advice: CHURN_ADVICE
    })
    this.#emit(finding, call.owner)
  }
}
