// Serves snapshots and profiles on the diagnostics socket.

import cluster from 'node:cluster'
import { createServer, type Socket } from 'node:net'
import { resolve } from 'node:path'
import { runSafely } from '../../instrumentation/failure'
import { type CpuProfile, getProfileDurationMs } from '../../model/cpu-profile'
import type { DiagnosticsRequest, DiagnosticsResponse } from '../../model/diagnostics'
import { LoopwatchError } from '../../model/errors'
import { listenPrivately } from './private-socket'

export interface DiagnosticsDependencies {
  getSnapshot(): unknown
  captureProfile(durationMs: number, signal: AbortSignal): Promise<CpuProfile>
  /** Runs `work` as our own time. */
  runAsSelf<Result>(work: () => Result): Result
  onFailure(error: unknown): void
}

const MAX_CONNECTIONS = 16
const MAX_REQUEST_LENGTH = 1024
/** For a client that sends no request, or reads no response. */
const IDLE_TIMEOUT_MS = 10_000

function serveConnection(socket: Socket, dependencies: DiagnosticsDependencies): void {
  const { getSnapshot, captureProfile, runAsSelf } = dependencies
  const controller = new AbortController()
  let input = ''

  function runCommand(): unknown {
    if (input.length > MAX_REQUEST_LENGTH) throw new Error(`The request is over ${MAX_REQUEST_LENGTH} characters.`)
    const request = JSON.parse(input) as DiagnosticsRequest | null
    if (request?.command === 'snapshot') return getSnapshot()
    if (request?.command !== 'profile') throw new Error('"command" must be "snapshot" or "profile".')
    return captureProfile(getProfileDurationMs({ durationMs: request.durationMs }), controller.signal)
  }

  function sendResponse(response: DiagnosticsResponse): void {
    if (!socket.writable) return
    runAsSelf(() => socket.setTimeout(IDLE_TIMEOUT_MS).end(JSON.stringify(response), () => socket.destroy()))
  }

  function onData(text: string): void {
    input += text
    if (!input.includes('\n') && input.length <= MAX_REQUEST_LENGTH) return
    // The socket keeps flowing, so further input is discarded and a disconnect is noticed.
    socket.off('data', onData).setTimeout(0)
    runAsSelf(() => Promise.try(runCommand))
      .then((result) => sendResponse({ result }))
      .catch((error: Error) => sendResponse({ error: error.message }))
  }

  socket.unref().setEncoding('utf8').on('data', onData)
  socket.setTimeout(IDLE_TIMEOUT_MS).on('timeout', () => socket.destroy())
  // A client that disconnects is no failure of ours.
  socket.on('error', () => {}).on('close', () => controller.abort())
}

/** Each cluster worker appends its id to `basePath`. */
export async function startDiagnosticsServer(
  basePath: string,
  dependencies: DiagnosticsDependencies
): Promise<Disposable> {
  const path = resolve(cluster.worker ? `${basePath}.${cluster.worker.id}` : basePath)
  const server = createServer((socket) => serveConnection(socket, dependencies)).unref()
  server.maxConnections = MAX_CONNECTIONS
  const removeSocket = await listenPrivately(server, path).catch((error: Error) => {
    server.close()
    throw new LoopwatchError('LOOPWATCH_ERR_DIAGNOSTICS_SOCKET', path, error.message)
  })
  // Open connections stay, so that a profile that close() ends still reaches its client.
  function closeServer(): void {
    process.off('exit', closeServer)
    runSafely(removeSocket, undefined, dependencies.onFailure)
    server.close()
  }
  server.on('error', dependencies.onFailure)
  process.on('exit', closeServer)
  return { [Symbol.dispose]: closeServer }
}
