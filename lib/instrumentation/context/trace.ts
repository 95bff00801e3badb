import type * as Api from '@opentelemetry/api'
import { getOtelApi } from '../otel'
import type { Owner } from './owner'

/** @fastify/otel gives each request this method. */
type TracedRequest = { opentelemetry?: () => { context?: Api.Context | null } }

let api: typeof Api | undefined

/** Called each second, so that no request pays for looking. */
export function refreshTracingApi(): void {
  api = getOtelApi('trace')
}

/** A span that has ended, such as one around the app's start-up, may linger in the context that requests arrive in. */
function getActiveSpan({ trace, TraceFlags }: typeof Api): Api.Span | undefined {
  const span = trace.getActiveSpan()
  if (span === undefined) return undefined
  const context = span.spanContext()
  const hasEnded = !span.isRecording() && !context.isRemote && (context.traceFlags & TraceFlags.SAMPLED) !== 0
  return hasEnded ? undefined : span
}

/**
 * Remembers the first span that a request is seen in: the HTTP server span, or else that of @fastify/otel.
 * The active span counts only when the request's own code is running. Returns whether it has just found one.
 */
export function captureTrace(owner: Owner, request: object, isRunning: boolean): boolean {
  if (api === undefined || owner.trace !== undefined) return false
  try {
    const context = (request as TracedRequest).opentelemetry?.().context
    const span = context ? api.trace.getSpan(context) : isRunning && getActiveSpan(api)
    if (!span || !api.isSpanContextValid(span.spanContext())) return false
    owner.span = span
    owner.trace = span.spanContext()
  } catch {
    // A finding without a trace id is still worth having.
  }
  return owner.trace !== undefined
}

/** The context of this trace, or of none. Never the active one: at report time that is a bystander's. */
export const createTraceContext = (
  { trace, ROOT_CONTEXT }: typeof Api,
  parent: Api.SpanContext | undefined
): Api.Context => (parent === undefined ? ROOT_CONTEXT : trace.setSpanContext(ROOT_CONTEXT, parent))

/** OpenTelemetry's log bridge takes a record's trace from the active context. */
export function runInTrace(parent: Api.SpanContext | undefined, work: () => void): void {
  if (api === undefined) work()
  else api.context.with(createTraceContext(api, parent), work)
}
