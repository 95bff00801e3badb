// Agents of node:http and node:https. Their queues and sockets are documented properties, so nothing is wrapped.

import type { Agent, ClientRequest, IncomingMessage } from 'node:http'
import type { Socket } from 'node:net'
import { runSafely } from '../../instrumentation/failure'
import { sumBy } from '../../model/math'
import { hasMethods, type Library, type Queue } from '../adapter'
import { ConnectionTable, type PooledConnection } from './connection-table'
import type { ChannelObserver, ObserverContext } from './observer'

type AgentRequest = ClientRequest & { agent?: Agent }

const toLimit = (value: unknown) => Number(value) || Infinity

const getLowestLimit = (agent: Agent) => Math.min(toLimit(agent.maxSockets), toLimit(agent.maxTotalSockets))

export const httpAgent: Library = {
  name: 'http.Agent',
  createAdapter(target) {
    if (!hasMethods(target, 'addRequest', 'getName') || !('freeSockets' in target)) return undefined
    const agent = target as Agent
    return {
      channelKey: agent,
      counts() {
        const originCount = Object.values(agent.sockets).filter((sockets) => sockets?.length).length
        return {
          limit: Math.min(toLimit(agent.maxTotalSockets), toLimit(agent.maxSockets) * Math.max(1, originCount)),
          idle: sumBy(Object.values(agent.freeSockets), (sockets) => sockets?.length ?? 0)
        }
      }
    }
  }
}

/** A response is idle while it has no consumer, or data that its consumer does not take. */
const probeResponse = (response: IncomingMessage) =>
  response.readableFlowing === null || response.readableLength > 0 ? (response.socket?.bytesRead ?? 0) : undefined

export function observeHttpAgents(context: ObserverContext): ChannelObserver {
  const automaticSockets = new ConnectionTable<Socket>()
  const explicitSockets = new ConnectionTable<Socket>()
  const agentIds = new WeakMap<Agent, string>()
  let agentCount = 0
  const getAgentId = (agent: Agent) => agentIds.getOrInsertComputed(agent, () => String(++agentCount))

  /** With `maxSockets` lower than `maxTotalSockets`, each origin is a child partition of its agent. */
  const getPartition = (agent: Agent, origin: string | undefined) =>
    toLimit(agent.maxSockets) < toLimit(agent.maxTotalSockets) ? `${getAgentId(agent)}/${origin}` : getAgentId(agent)

  function findQueue(agent: Agent, request: ClientRequest): Queue | undefined {
    for (const origin in agent.requests) {
      if (agent.requests[origin]?.at(-1) !== request) continue
      return (agent.sockets[origin]?.length ?? 0) >= toLimit(agent.maxSockets)
        ? { partition: getPartition(agent, origin), limit: getLowestLimit(agent) }
        : { partition: getAgentId(agent), limit: toLimit(agent.maxTotalSockets) }
    }
    return undefined
  }

  function describeSocket(agent: Agent, socket: Socket): PooledConnection {
    const origin = Object.keys(agent.sockets).find((name) => agent.sockets[name]?.includes(socket))
    return { partition: getPartition(agent, origin), limit: getLowestLimit(agent), isClosed: () => socket.destroyed }
  }

  context.subscribe('http.client.request.created', function caller({ request }: { request: AgentRequest }) {
    const { agent } = request
    if (!agent?.freeSockets) return
    const explicitTracker = context.findExplicitTracker(agent)
    if (explicitTracker === undefined && getLowestLimit(agent) === Infinity) return
    const checkout = (explicitTracker ?? context.getAutomaticTracker()).beginCheckout(caller, 'response')
    const [sockets, otherSockets] = explicitTracker
      ? [explicitSockets, automaticSockets]
      : [automaticSockets, explicitSockets]
    const addSocket = (socket: Socket) => {
      otherSockets.delete(socket)
      return describeSocket(agent, socket)
    }
    request.on('socket', (socket) => runSafely(() => sockets.acquire(socket, checkout, addSocket)))
    request.on('close', () => checkout.ended())
    const queue = findQueue(agent, request)
    if (queue !== undefined) checkout.queued(queue)
  })

  // Published when the headers arrive. A `response` listener would stop Node from discarding an unhandled body.
  context.subscribe('http.client.response.finish', (message: { request: ClientRequest; response: IncomingMessage }) => {
    const socket = message.request.socket as Socket
    const checkout = (automaticSockets.get(socket) ?? explicitSockets.get(socket))?.checkout
    if (checkout?.state !== 'held') return
    const { response } = message
    checkout.idleProbe = () => probeResponse(response)
    checkout.transferred()
  })

  return {
    getCounts: () => automaticSockets.getCounts(),
    tick() {
      automaticSockets.removeClosed()
      explicitSockets.removeClosed()
    }
  }
}
