import { findSourceMap, getSourceMapsSupport, type SourceMap, type SourceMapping } from 'node:module'
import { pathToFileURL } from 'node:url'
import type { Frame } from '../../model/finding'
import { getPackageName, isAppFrame, toPath } from '../../model/frames'
import { memoize } from '../../model/memoize'

export function applySourceMap(frame: Frame, map: SourceMap | undefined): Frame {
  const entry = map?.findEntry(frame.line - 1, (frame.column ?? 1) - 1)
  const { originalSource, originalLine, originalColumn } = (entry ?? {}) as SourceMapping
  // A package's map may point out of `node_modules`, where its code would pass for the app's.
  if (!originalSource || (getPackageName(frame) && !getPackageName({ ...frame, file: originalSource }))) return frame
  return { function: frame.function, file: toPath(originalSource), line: originalLine + 1, column: originalColumn + 1 }
}

/** Node knows a CommonJS file's map by path and a module's by URL. */
const findLoadedMap = (file: string) => findSourceMap(file) ?? findSourceMap(pathToFileURL(file).href)

const hasNodeSourceMaps = () => getSourceMapsSupport().enabled || process.env.NODE_V8_COVERAGE !== undefined

const CALL_SITE_METHODS = (
  'getColumnNumber getEvalOrigin getFileName getFunction getFunctionName getLineNumber getMethodName getPromiseIndex ' +
  'getScriptNameOrSourceURL getThis getTypeName isAsync isConstructor isEval isNative isPromiseAll isToplevel toString'
).split(' ')

/** `at file:line:column`, or the same in parentheses after a name. */
const FORMATTED_FRAME = /\n +at (?:[^\s/\\]+ \()?(.+):(\d+):(\d+)\)?$/

/** Tools such as source-map-support keep their maps to themselves, but apply them to the stack of any error. */
function mapByFormatter(frame: Frame): Frame {
  const { file, line, column } = frame
  const answers: Record<string, unknown> = {
    getFileName: file,
    getScriptNameOrSourceURL: file,
    getLineNumber: line,
    getColumnNumber: column,
    isToplevel: true,
    toString: ''
  }
  const methods = Object.fromEntries(CALL_SITE_METHODS.map((name) => [name, () => answers[name]]))
  try {
    const text: unknown = Error.prepareStackTrace({ name: 'Error', message: '' }, [Object.create(methods)])
    const [, source, sourceLine, sourceColumn] = FORMATTED_FRAME.exec(String(text)) ?? []
    if (source === undefined) return frame
    return { ...frame, file: toPath(source), line: Number(sourceLine), column: Number(sourceColumn) }
  } catch {
    return frame
  }
}

/** Node's own formatter knows no more than `findSourceMap`. */
const hasForeignFormatter = () =>
  typeof Error.prepareStackTrace === 'function' && Error.prepareStackTrace.name !== 'ErrorPrepareStackTrace'

export const hasSourceMaps = (): boolean => hasNodeSourceMaps() || hasForeignFormatter()

/** Returns a function that maps this thread's frames to their source, by whatever means the process has. */
export function createFrameMapper(): (frame: Frame) => Frame {
  const findMap = memoize(findLoadedMap)
  return (frame) => {
    const mapped = hasNodeSourceMaps() ? applySourceMap(frame, findMap(frame.file)) : frame
    return mapped === frame && isAppFrame(frame) && hasForeignFormatter() ? mapByFormatter(frame) : mapped
  }
}
