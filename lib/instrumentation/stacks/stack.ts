import { runInNewContext } from 'node:vm'
import type { Frame } from '../../model/finding'
import { ANONYMOUS, isLoaderFrame, toPath } from '../../model/frames'

/** A stack that V8 has recorded but not yet described. Describing it is most of the cost. */
export type StackMark = { stack?: unknown }

/** A few megabytes at most. */
const MAX_KNOWN_STACKS = 500

/** V8 and Node take these settings from the context that makes the object, so the app's `Error` is never touched. */
const MARKER = `
  Error.prepareStackTrace = (_error, callSites) => callSites
  const { captureStackTrace } = Error
  ;((error) => (above, limit) => {
    error.stackTraceLimit = limit
    const mark = {}
    captureStackTrace(mark, above)
    return mark
  })(Error)`

const knownStacks = new Map<string, Frame[]>()
let marker: ((above: Function, limit: number) => StackMark) | undefined

/** Records the callers of `above`, which must be running. */
export function markStack(above: Function, limit: number): StackMark {
  marker ??= runInNewContext(MARKER) as NonNullable<typeof marker>
  return marker(above, limit)
}

/** Innermost first, as V8 ran them: source maps are applied at report time. */
export const readStack = (mark: StackMark, withAwaiters: boolean): Frame[] => toFrames(getCallSites(mark), withAwaiters)

/** The running callers of `above`. Equal stacks come as one array, so that what is worked out from one can be kept. */
export function captureStack(above: Function, limit: number): Frame[] {
  const callSites = getCallSites(markStack(above, limit))
  // An offset is far cheaper to get than a line and a name.
  const key = callSites.map((site) => `${site.getPosition()} ${site.getFileName()}`).join('\n')
  let stack = knownStacks.get(key)
  if (stack === undefined) {
    if (knownStacks.size >= MAX_KNOWN_STACKS) knownStacks.clear()
    stack = toFrames(callSites, false)
    knownStacks.set(key, stack)
  }
  return stack
}

/** The stack is a string when we are called while another is being formatted. */
const getCallSites = ({ stack }: StackMark): NodeJS.CallSite[] => (Array.isArray(stack) ? Array.from(stack) : [])

function toFrames(callSites: NodeJS.CallSite[], withAwaiters: boolean): Frame[] {
  return callSites.flatMap((site) => {
    const file = site.getFileName()
    if (!file) return []
    const frame = {
      function: site.getFunctionName() || ANONYMOUS,
      file: toPath(file),
      line: site.getLineNumber() ?? 0,
      column: site.getColumnNumber() ?? 0
    }
    // V8 also lists functions that await this one. They are not running, but a loader among them tells that this is
    // the top level of a module.
    return site.isAsync() && !withAwaiters && !isLoaderFrame(frame) ? [] : [frame]
  })
}
