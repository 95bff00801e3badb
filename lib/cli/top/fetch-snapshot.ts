import { once } from 'node:events'
import http, { type IncomingMessage } from 'node:http'
import https from 'node:https'
import { getErrorReason } from '../errors'
import { formatDuration } from '../format'
import type { ServedSnapshot } from '../readers'
import { getVersionError, readSnapshot } from '../readers'
import { ShapeError } from '../shape'
import { type FetchFailure, sendRequest } from '../socket-client'

/** Long enough that a stuck server does not accumulate our connections. */
const TIMEOUT_MS = 10_000
/** A snapshot is some kilobytes. */
const MAX_BODY_BYTES = 1024 * 1024
const ROUTE_HINT = 'the route must return app.loopwatch.snapshot()'

interface HttpTarget {
  url: URL
  headers: Record<string, string>
}

export type Target = HttpTarget | { socketPath: string }

export async function fetchSnapshot(target: Target): Promise<ServedSnapshot | FetchFailure> {
  if ('url' in target) return fetchOverHttp(target)
  const response = await sendRequest(target.socketPath, { command: 'snapshot' }, TIMEOUT_MS)
  return 'reason' in response ? response : parseSnapshot(() => response.result, 'this is not a diagnostics socket')
}

async function fetchOverHttp({ url, headers }: HttpTarget): Promise<ServedSnapshot | FetchFailure> {
  const signal = AbortSignal.timeout(TIMEOUT_MS)
  const client = url.protocol === 'https:' ? https : http
  const request = client.get(url, { headers: { accept: 'application/json', ...headers }, signal })
  // Once the response has begun, its own stream reports the same error.
  request.on('error', () => {})
  try {
    const [response] = (await once(request, 'response')) as [IncomingMessage]
    const result = response.statusCode === 200 ? await readBody(response) : describeStatus(response)
    if ('reason' in result) request.destroy()
    return result
  } catch (error) {
    if (signal.aborted) return { reason: `timed out after ${formatDuration(TIMEOUT_MS)}`, isOverload: true }
    return { reason: getErrorReason(error) }
  }
}

function describeStatus({ statusCode = 0, headers }: IncomingMessage): FetchFailure {
  const status = `HTTP ${statusCode} ${http.STATUS_CODES[statusCode] ?? ''}`.trim()
  if (statusCode === 401 || statusCode === 403)
    return { reason: `${status}; pass the route's credentials with --header` }
  // Following it could hand the credentials to another host.
  if (headers.location) return { reason: `${status} to ${headers.location}; redirects are not followed` }
  if (statusCode >= 500 || statusCode === 429) return { reason: status, isOverload: true }
  return { reason: `${status}; ${ROUTE_HINT}` }
}

async function readBody(response: AsyncIterable<Buffer>): Promise<ServedSnapshot | FetchFailure> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of response) {
    bytes += chunk.length
    if (bytes > MAX_BODY_BYTES) return { reason: `the answer is over ${MAX_BODY_BYTES / 2 ** 20} MiB; ${ROUTE_HINT}` }
    chunks.push(chunk)
  }
  return parseSnapshot(() => JSON.parse(Buffer.concat(chunks).toString()), ROUTE_HINT)
}

function parseSnapshot(getBody: () => unknown, hint: string): ServedSnapshot | FetchFailure {
  try {
    const body = getBody()
    const versionError = getVersionError(body)
    return versionError ? { reason: `the snapshot's ${versionError}` } : readSnapshot(body)
  } catch (error) {
    const problem = error instanceof ShapeError ? `no snapshot (${error.explanation})` : 'not JSON'
    return { reason: `the answer is ${problem}; ${hint}` }
  }
}
