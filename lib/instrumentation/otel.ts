import type * as Api from '@opentelemetry/api'

export const SCOPE_NAME = 'fastify-loopwatch'

// Every 1.x copy of the API keeps its registered providers here. Looking first spares an app with no SDK the load.
const REGISTRY = Symbol.for('opentelemetry.js.api.1')
type Registry = { [REGISTRY]?: { trace?: unknown; metrics?: unknown } }

let api: typeof Api | 'missing' | undefined

/** The app's SDK may be bundled with a copy of the API that we cannot reach. */
function loadApi(): typeof Api | 'missing' {
  try {
    return require('@opentelemetry/api') as typeof Api
  } catch {
    return 'missing'
  }
}

/** The OpenTelemetry API, once an SDK has registered a provider for this signal. */
export function getOtelApi(signal: 'trace' | 'metrics'): typeof Api | undefined {
  if ((globalThis as Registry)[REGISTRY]?.[signal] === undefined) return undefined
  api ??= loadApi()
  return api === 'missing' ? undefined : api
}

/** An SDK is registered, but we cannot report to it. */
export const isApiMissing = (): boolean => api === 'missing'
