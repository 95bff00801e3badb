// Where stacks come in: names are verified, source maps are applied, and our own frames are removed.

import type { Frame } from '../../model/finding'
import { isNodeFrame, isOwnFrame, removeOwnFrames } from '../../model/frames'
import { memoize } from '../../model/memoize'
import { createFrameMapper, hasSourceMaps } from './source-map'
import { createNameFilter, getFileSize } from './source-names'

export interface ResolveRequest {
  frames: Frame[]
  hasSourceMaps: boolean
}

export interface ResolvedFrame {
  key: string
  /** Absent when the frame must be left out. */
  frame: Frame | undefined
  /** False when the file's source map, if any, is not on disk. */
  isMapped: boolean
}

/** A thread that reads large files on our behalf. */
export interface RemoteResolver {
  readonly hasTimekeeper: boolean
  requestFrames(request: ResolveRequest): void
}

/** Parsing the source map of a file of this size blocks the loop for about 15 ms. That of a bundle takes 30 times as long. */
const MAX_LOCAL_FILE_BYTES = 256 * 1024
const MAX_FRAMES = 10_000
const MAX_FILES = 1000

export const getFrameKey = ({ function: name, file, line, column }: Frame): string =>
  `${line}:${column} ${name}\n${file}`

export class StackResolver {
  /** Absent when there is no time left to wait for it, or no thread. */
  remote: RemoteResolver | undefined
  readonly #frames = new Map<string, Frame | undefined>()
  readonly #requestedKeys = new Set<string>()
  /** A hot sync call has the same stack each time. */
  readonly #stacks = new WeakMap<Frame[], Frame[]>()
  readonly #isLargeFile = memoize((file: string) => (getFileSize(file) ?? 0) > MAX_LOCAL_FILE_BYTES, MAX_FILES)

  /** Whether `resolve` would give the final result. If not, the missing frames are requested. */
  isReady(stack: Frame[]): boolean {
    if (this.#stacks.has(stack)) return true
    const missing = stack.filter((frame) => this.#isPending(frame))
    const frames = missing.filter((frame) => !this.#requestedKeys.has(getFrameKey(frame)))
    for (const frame of frames) this.#requestedKeys.add(getFrameKey(frame))
    if (frames.length > 0) this.remote?.requestFrames({ frames, hasSourceMaps: hasSourceMaps() })
    return missing.length === 0
  }

  /** A frame of a large file keeps its generated position until the stack is ready. */
  resolve(stack: Frame[]): Frame[] {
    const cached = this.#stacks.get(stack)
    if (cached !== undefined) return cached
    const [isReady, filterName, mapFrame] = [this.isReady(stack), createNameFilter(), createFrameMapper()]
    const frames = stack.flatMap((frame) => {
      if (isNodeFrame(frame) || isOwnFrame(frame) || this.#isPending(frame)) return filterName(frame) ?? []
      const key = getFrameKey(frame)
      if (this.#frames.has(key)) return this.#frames.get(key) ?? []
      const named = filterName(frame)
      // An unverified name is not cached, as the process may only be out of file descriptors.
      return named === undefined ? [] : named === frame ? this.#store(key, mapFrame(named)) : mapFrame(named)
    })
    const resolved = removeOwnFrames(frames)
    if (isReady) this.#stacks.set(stack, resolved)
    return resolved
  }

  addResolved(results: ResolvedFrame[]): void {
    const mapFrame = createFrameMapper()
    for (const { key, frame, isMapped } of results) {
      this.#requestedKeys.delete(key)
      this.#store(key, frame === undefined || isMapped ? frame : mapFrame(frame))
    }
  }

  #isPending(frame: Frame): boolean {
    return this.remote?.hasTimekeeper === true && this.#isLargeFile(frame.file) && !this.#frames.has(getFrameKey(frame))
  }

  #store<Value extends Frame | undefined>(key: string, frame: Value): Value {
    if (this.#frames.size >= MAX_FRAMES) this.#frames.clear()
    this.#frames.set(key, frame)
    return frame
  }
}
