import { connect } from 'node:net'
import { type DiagnosticsRequest, MAX_SOCKET_PATH_BYTES } from '../model/diagnostics'
import { getErrorReason, UsageError } from './errors'
import { formatDuration } from './format'

export interface FetchFailure {
  reason: string
  /** An overloaded server causes this, as opposed to a wrong address or header. */
  isOverload?: boolean
}

const MAX_RESPONSE_BYTES = 256 * 2 ** 20
const HINTS: Record<string, string> = {
  ENOENT:
    "set diagnosticsSocket or LOOPWATCH_DIAGNOSTICS_SOCKET in the app; a cluster worker's path ends in .<worker id>",
  ECONNREFUSED: 'no process is listening on it',
  EACCES: 'run this command as the user that runs the app'
}

export function parseSocketPath(path: string | undefined): string {
  if (!path) throw new UsageError("--socket must be the path in the app's diagnosticsSocket option.")
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return path
  throw new UsageError(`--socket must be a path of at most ${MAX_SOCKET_PATH_BYTES} bytes.`)
}

function parseResponse(text: string): { result: unknown } | FetchFailure {
  if (text === '') return { reason: 'the connection closed without a response' }
  try {
    const { result, error } = JSON.parse(text)
    if (typeof error === 'string') return { reason: error.replace(/\.$/, '') }
    if (result !== undefined) return { result }
  } catch {
    // Reported below, like JSON of another shape.
  }
  return { reason: 'the response is incomplete, or this is not a diagnostics socket' }
}

export async function sendRequest(
  path: string,
  request: DiagnosticsRequest,
  timeoutMs: number
): Promise<{ result: unknown } | FetchFailure> {
  const signal = AbortSignal.timeout(timeoutMs)
  const chunks: Buffer[] = []
  try {
    const socket = connect({ path, signal })
    socket.write(`${JSON.stringify(request)}\n`)
    for await (const chunk of socket) {
      if (socket.bytesRead > MAX_RESPONSE_BYTES)
        return { reason: `the response is over ${MAX_RESPONSE_BYTES / 2 ** 20} MiB` }
      chunks.push(chunk)
    }
  } catch (error) {
    if (signal.aborted) return { reason: `timed out after ${formatDuration(timeoutMs)}`, isOverload: true }
    const hint = HINTS[(error as NodeJS.ErrnoException).code ?? '']
    return { reason: hint ? `${getErrorReason(error)}; ${hint}` : getErrorReason(error) }
  }
  return parseResponse(Buffer.concat(chunks).toString())
}
