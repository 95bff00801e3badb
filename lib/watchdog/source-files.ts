// Reads the app's files from a watchdog thread, where it delays nobody.

import { SourceMap } from 'node:module'
import { fileURLToPath, pathToFileURL } from 'node:url'
import type { GetSourceAt } from '../analysis/sample'
import { applySourceMap } from '../instrumentation/stacks/source-map'
import { createNameFilter, readSource } from '../instrumentation/stacks/source-names'
import { getFrameKey, type ResolvedFrame, type ResolveRequest } from '../instrumentation/stacks/stack-resolver'
import type { Frame } from '../model/finding'
import { isAppFrame, isNodeFrame, removeOwnFrames } from '../model/frames'
import { memoize } from '../model/memoize'
import { data } from './thread'

const MAX_POSITIONS = 1000
/** A parsed map can take 100 MB, but an app has few files that large. */
const MAX_SOURCE_MAPS = 8
const SNIPPET_CHARS = 240
const SNIPPET_LINES = 6

const readText = (file: string) => readSource(file) ?? ''
const getIndent = (line: string) => line.search(/\S|$/)

const getSnippet = memoize((position: string) => {
  const [file, line, column] = JSON.parse(position) as [string, number, number]
  const [text = '', ...next] = readText(file)
    .split('\n', line + SNIPPET_LINES)
    .slice(line - 1)
  const end = next.findIndex((each) => getIndent(each) <= getIndent(text))
  const block = [text, ...(end < 0 ? next : next.slice(0, end))].join('\n')
  const before = text.slice(Math.max(0, column - SNIPPET_CHARS), column)
  // A copy, as a slice would keep the whole file alive.
  return structuredClone({ before, after: block.slice(column, column + SNIPPET_CHARS) })
}, MAX_POSITIONS)

export const getSourceAt: GetSourceAt = ({ file, line, column = 1 }) =>
  getSnippet(JSON.stringify([file, line, column - 1]))

function readSourceMap(file: string): SourceMap | undefined {
  const reference = [...readText(file).matchAll(/^\/\/# sourceMappingURL=(\S+)/gm)].at(-1)?.[1]
  if (reference === undefined) return undefined
  try {
    const isInline = reference.startsWith('data:')
    const base = isInline ? pathToFileURL(file) : new URL(reference, pathToFileURL(file))
    const payload = JSON.parse(
      isInline ? Buffer.from(reference.split(',')[1] ?? '', 'base64').toString() : readText(fileURLToPath(base))
    )
    const sources = (payload.sources as string[]).map(
      (source) => new URL((payload.sourceRoot ?? '') + source, base).href
    )
    return new SourceMap({ ...payload, sources })
  } catch {
    return undefined
  }
}

const findSourceMap = memoize(readSourceMap, MAX_SOURCE_MAPS)

/** For the watched thread, which must not read large files itself. */
export function resolveFrames(requests: ResolveRequest[]): ResolvedFrame[] {
  const filterName = createNameFilter()
  return requests.flatMap(({ frames, hasSourceMaps }) =>
    frames.map((raw) => {
      const [named, map] = [filterName(raw), hasSourceMaps ? findSourceMap(raw.file) : undefined]
      return { key: getFrameKey(raw), frame: named && applySourceMap(named, map), isMapped: map !== undefined }
    })
  )
}

function mapHangFrame(raw: Frame): Frame {
  if (!data.hasSourceMaps || isNodeFrame(raw)) return raw
  const frame = applySourceMap(raw, findSourceMap(raw.file))
  // A loader such as tsx keeps its maps in memory. No line is better than a line of generated code.
  return isAppFrame(frame) && getSourceAt(frame).after === ''
    ? { function: frame.function, file: frame.file, line: 0 }
    : frame
}

const hangStacks = new WeakMap<Frame[], Frame[]>()

/** For a hang, during which the watched thread's source maps are out of reach. */
export function resolveStack<Item extends { stack: Frame[] }>(item: Item): Item {
  const filterName = createNameFilter()
  const resolve = (stack: Frame[]) =>
    removeOwnFrames(stack.flatMap((frame) => filterName(frame) ?? [])).map(mapHangFrame)
  return { ...item, stack: hangStacks.getOrInsertComputed(item.stack, resolve) }
}
