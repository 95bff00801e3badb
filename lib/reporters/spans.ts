import type { SpanContext } from '@opentelemetry/api'
import { createTraceContext } from '../instrumentation/context/trace'
import { getOtelApi, SCOPE_NAME } from '../instrumentation/otel'
import type { Finding } from '../model/finding'
import { round } from '../model/math'
import type { Reporter } from './reporter'
import { ATTRIBUTES, BLOCK_SPAN, DELAY_EVENT, toAttributes } from './semconv'

function getBlockAttributes(block: Finding) {
  const { request, operation, origin, library, stack, cause, call, delayedRequests, fingerprint, advice } = block
  return toAttributes({
    method: request?.method,
    route: request?.route,
    phase: request?.phase,
    uncertain: request?.uncertain,
    operation,
    function: origin?.function,
    file: origin?.file,
    line: origin?.line,
    approximate: origin?.approximate,
    libraryPackage: library?.package,
    libraryFunction: library?.function,
    libraryHotFunction: library?.hotFunction,
    stack: stack?.map((frame) => `    at ${frame.function} (${frame.file}:${frame.line})`).join('\n'),
    cause,
    call,
    delayedRequests,
    fingerprint,
    advice
  })
}

export const spanReporter: Reporter = {
  /** Records a block as a span with the block's start and end times, in the trace of its culprit. */
  finding(finding, { owner }) {
    const api = finding.kind === 'block' ? getOtelApi('trace') : undefined
    if (api === undefined) return
    const options = { startTime: finding.time, attributes: getBlockAttributes(finding) }
    const span = api.trace.getTracer(SCOPE_NAME).startSpan(BLOCK_SPAN, options, createTraceContext(api, owner?.trace))
    span.end(finding.time + finding.durationMs)
  },

  spanEnd(span, loopMs, delay) {
    if (!span.isRecording()) return
    span.setAttribute(ATTRIBUTES.loopMs, round(loopMs, 3))
    if (delay === undefined) return
    const { ms, upperBound, behind } = delay
    const { method, route, operation, uncertain, traceId, spanId } = behind
    const culprit = { behindMethod: method, behindRoute: route, behindOperation: operation, uncertain }
    const ids = { behindTraceId: traceId, behindSpanId: spanId }
    span.addEvent(DELAY_EVENT, toAttributes({ delayMs: ms, upperBound, ...culprit, ...ids }))
    // Before version 1.9 of the API, links can be set only when a span starts.
    if (traceId && spanId) span.addLink?.({ context: { traceId, spanId, traceFlags: 0 } satisfies SpanContext })
  }
}
