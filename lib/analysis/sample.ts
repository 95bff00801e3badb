// What one stack sample says, given how and where V8 served it.

import { getApiCall } from '../model/api-calls'
import type { Frame } from '../model/finding'
import { isAppFrame, isNodeFrame, isOwnFrame } from '../model/frames'
import type { Sample } from '../model/stall-trace'

/** The stack-capture library returns no more. */
const MAX_CAPTURED_FRAMES = 50
/** V8 serves an interrupt within microseconds, unless the thread is inside a native call. */
const LATE_MS = 2
/** At a function's entry, where a late sample lands, a shorter wait is a sign too, if it is well above the fastest capture. */
const LATE_AT_ENTRY = { minMs: 0.55, factor: 2.5 }
/** The library starts a thread for each sample, whose wait for a processor we cannot measure. */
const CONTENDED_LATE_MS = 30
/** V8 places a function's entry at its parameter list. */
const FUNCTION_ENTRY = /^(\(|async\b|[\w$]+\s*=>|$)/
/** The functions by which Node begins a callback of the loop. */
const CALLBACK_START = /^(callbackTrampoline|processTimers|processImmediate|emitMessage|emitBeforeNative)$/
/** Built-ins that serve an interrupt themselves. They have no frame, so only the source can name them. */
const BUILT_IN_CALL = /(?:Atomics\.wait|JSON\.stringify|JSON\.parse)$/
/** `replace` and `split` also take a string. */
const REGEXP_CALL = /^(?:test|exec|match|matchAll|search)\(|^(?:replace|replaceAll|split)\(\s*[^\s'"`]/
/**
 * Intl serves no interrupt, so its samples land on the next call in its line, or on the head of its loop or function.
 * Given options, `toLocaleString` and the like build a formatter on each call.
 */
const INTL_BUILD = /new Intl\.\w+\(|\.(?:toLocale(?:Date|Time)?String|localeCompare)\([^()]*\{/
/** Past one of these, the code may not run on every pass, as with a cached formatter. */
const BRANCH = /\b(?:if|switch|catch)\b|\?|&&|\|\|/

/** The source on either side of a frame's position, to the end of its indented block. Both are empty when the file on disk is not what ran. */
export type GetSourceAt = (frame: Frame) => { before: string; after: string }

function getBuiltInCall(frame: Frame | undefined, getSourceAt: GetSourceAt): string | undefined {
  if (frame === undefined || isNodeFrame(frame)) return undefined
  const { before, after } = getSourceAt(frame)
  const intlIndex = (before + after).search(INTL_BUILD)
  if (intlIndex >= 0 && !BRANCH.test((before + after).slice(0, intlIndex))) return 'Intl'
  if (before.endsWith('.') && REGEXP_CALL.test(after)) return 'RegExp'
  const callee = /^[\w.]+(?=\()/.exec(after)?.[0]
  return callee && BUILT_IN_CALL.exec(before + callee)?.[0]
}

/** Our promise hook is entered just after an async function's last act, while that function is still on the stack. */
const isSettledHook = (frame: Frame) => frame.function === 'onPromiseSettled' && isOwnFrame(frame)

/** Of Node's code and ours there is no source to go by. */
function isAtEntry(frame: Frame | undefined, getSourceAt: GetSourceAt): boolean {
  if (frame === undefined || isOwnFrame(frame)) return true
  if (isNodeFrame(frame)) return !frame.file.startsWith('node:internal/perf/')
  const { after } = getSourceAt(frame)
  return after !== '' && FUNCTION_ENTRY.test(after)
}

/**
 * A late sample was served at the first chance after a native call returned. That is a loop in a function that is still
 * running, or the entry of whichever function ran next, which did none of the work and is cut off.
 */
export function readSample(
  frames: Frame[],
  lateMs: number,
  getSourceAt: GetSourceAt,
  { isContended = false, fastestMs = Infinity } = {}
): Pick<Sample, 'stack' | 'call' | 'isApproximate' | 'isTruncated' | 'isLate' | 'isOutsideCallbacks'> {
  const [top] = frames
  const isTruncated = frames.length >= MAX_CAPTURED_FRAMES
  // A sample that is only a little late counts as such only if it landed where a late one would.
  const entryLimitMs = isContended ? LATE_MS : Math.max(LATE_AT_ENTRY.minMs, fastestMs * LATE_AT_ENTRY.factor)
  const isLate =
    lateMs > (isContended ? CONTENDED_LATE_MS : LATE_MS) || (lateMs > entryLimitMs && isAtEntry(top, getSourceAt))
  if (top === undefined) return { stack: [], isLate, isOutsideCallbacks: !isLate }
  if (!isLate) {
    return {
      stack: frames,
      isLate,
      isTruncated,
      isApproximate: frames.some(isSettledHook),
      call: getBuiltInCall(top, getSourceAt)
    }
  }
  if (frames.length === 1 && isNodeFrame(top) && CALLBACK_START.test(top.function))
    return { stack: [], isLate, isOutsideCallbacks: true }
  const stack = isAppFrame(top) && !FUNCTION_ENTRY.test(getSourceAt(top).after) ? frames : frames.slice(1)
  // A wrapper of ours, or one of Node's sync functions, was entered before the native call and is still running.
  const isInsideCall =
    getApiCall(stack) !== undefined || frames.slice(0, 2).some(isNativeCallWrapper) || isInsideWrite(stack)
  return { stack, isLate, isTruncated, isApproximate: !isInsideCall }
}

const isNativeCallWrapper = (frame: Frame) => frame.function === 'nativeCall'

const isInsideWrite = ([top]: Frame[]) => top?.file === 'node:internal/stream_base_commons'
