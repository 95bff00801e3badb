// Identifies the kind of work in a finding from its stacks, whichever request it ran under.

import type { Finding, Frame, Library } from '../model/finding'
import { getPackageName } from '../model/frames'

export type StackEvidence = Pick<Finding, 'library' | 'stack' | 'hotspots'>

/** The costliest stack inside `library`. The dominant stack can lie outside it when the library's time is scattered. */
export function getRepresentativeStack({ library, stack = [], hotspots = [] }: StackEvidence): Frame[] {
  const isInLibrary = (frame: Frame) => library !== undefined && getPackageName(frame) === library.package
  return [stack, ...hotspots.map((hotspot) => hotspot.stack)].find((frames) => frames.some(isInLibrary)) ?? stack
}

/** One `function file` line for each frame, innermost first, after one for each function that `library` names. */
export function formatStackText(library: Library | undefined, stack: Frame[]): string {
  const libraryLines = library
    ? [library.hotFunction, library.function].map((name = '') => `${name} node_modules/${library.package}/`)
    : []
  const frameLines = stack.map((frame) => `${frame.function} ${frame.file}`)
  return [...libraryLines, ...frameLines].join('\n').replaceAll('\\', '/')
}

/** Each pattern is matched against the paths of the OpenTelemetry frames. */
const TELEMETRY_ACTIVITIES = [
  ['OpenTelemetry metric export', /metrics|prometheus/],
  ['OpenTelemetry log export', /logs/],
  ['OpenTelemetry span export', /trace/]
] as const

/** Generated codecs have no file or lie in the app, so the pattern is a codec function in, or called by, a gRPC package. */
const GRPC_ACTIVITIES = [
  ['gRPC message decoding', /^\S*deserialize.*(\n.*)?node_modules\/@grpc\//im],
  ['gRPC message encoding', /^\S*serialize.*(\n.*)?node_modules\/@grpc\//im]
] as const

export type Activity = (typeof TELEMETRY_ACTIVITIES | typeof GRPC_ACTIVITIES)[number][0]

export function getActivity(evidence: StackEvidence): Activity | undefined {
  const stackText = formatStackText(evidence.library, getRepresentativeStack(evidence))
  // Recording a value uses the same SDKs, but does not pass through these functions.
  const isExport = /^\S*(export(?!s)|collect|flush|serialize).*node_modules\/@opentelemetry\//im.test(stackText)
  if (isExport && evidence.library?.package.startsWith('@opentelemetry/')) {
    const packagePaths = stackText.match(/@opentelemetry\/.*/g)?.join() ?? ''
    return TELEMETRY_ACTIVITIES.find(([, pattern]) => pattern.test(packagePaths))?.[0]
  }
  return GRPC_ACTIVITIES.find(([, pattern]) => pattern.test(stackText))?.[0]
}

/** The functions by which Node starts a callback. */
const CALLBACK_TYPES = new Map([
  ['processTimers', 'timer callback'],
  ['processImmediate', 'setImmediate() callback'],
  ['onStreamRead', 'socket data callback']
])

/** Unknown after an `await` or a tick, because Node runs those from inside any callback's dispatcher. */
export function getCallbackType({ stack = [] }: StackEvidence): string | undefined {
  // avvio loads plugins, and runs the start-up and shutdown hooks.
  if (stack.some((frame) => getPackageName(frame) === 'avvio')) return 'start-up or shutdown hook'
  const nodeFrames = stack.filter(({ file }) => file.startsWith('node:internal/'))
  if (nodeFrames.some(({ file }) => file === 'node:internal/process/task_queues')) return undefined
  return nodeFrames.map((frame) => CALLBACK_TYPES.get(frame.function)).find((type) => type !== undefined)
}
