// Names the Node API that a stack is inside.

import type { Frame } from './finding'
import { ANONYMOUS, getPackageName, isFsWrapperFrame, isNodeFrame, isOwnFrame } from './frames'

const SYNC_API_FILE = /^node:(?:internal\/)?(fs|child_process|crypto|zlib)\b/

/** APIs that are built on sync calls of `fs`, by source file. A frame's function name does not include its class. */
const FS_CLIENTS = new Map([
  ['node:internal/zip/file', 'zlib.ZipFile'],
  ['node:internal/zip/fs-util', 'zlib.ZipFile'],
  ['node:internal/zip/entry', 'zlib.ZipEntry'],
  ['node:internal/zip/buffer', 'zlib.ZipBuffer'],
  ['node:internal/zip/archive', 'zlib'],
  ['node:internal/streams/fast-utf8-stream', 'fs.Utf8Stream']
])
/** These do I/O only for an entry of a `ZipFile`, and then through another file of `FS_CLIENTS`. */
const IN_MEMORY_ZIP_FILE = /\/zip\/(entry|buffer|archive)$/

export const SPAWN_CALL = 'child_process.spawn'

/** Also stands for stderr: a stack does not distinguish them. */
export const STDOUT_CALL = 'process.stdout.write'

/** Node deserializes a worker's message into this thread's heap in one call. */
export const WORKER_MESSAGE_CALL = 'worker_threads.MessagePort'

export const isIoCall = (call: string | undefined): boolean =>
  /^(fs\.|child_process\.|zlib\.(create)?Zip)/.test(call ?? '')

/** @param innerCall The API that the frames below `frame` are inside. */
function getFrameCall({ file, function: name }: Frame, innerCall: string | undefined): string | undefined {
  const isSync = /^\w+Sync$/.test(name)
  if (FS_CLIENTS.has(file)) {
    const isIo = innerCall === undefined ? !IN_MEMORY_ZIP_FILE.test(file) : isIoCall(innerCall)
    return isSync && isIo ? `${FS_CLIENTS.get(file)}.${name}` : undefined
  }
  const moduleName = SYNC_API_FILE.exec(file)?.[1]
  if (moduleName === undefined) return undefined
  // One factory creates all of zlib's sync functions, which share its name.
  if (name === 'syncBufferWrapper') return 'zlib.*Sync'
  // Also below `exec` and `fork`: the child runs concurrently, but the fork is synchronous.
  if (/(^|\.)spawn$/.test(name)) return SPAWN_CALL
  if (!isSync) return undefined
  return file === 'node:internal/fs/dir' ? 'fs.opendirSync' : `${moduleName}.${name}`
}

/** The outermost Node API at the top of `stack`, such as `fs.readFileSync`. */
export function getApiCall(stack: Frame[]): string | undefined {
  let call: string | undefined
  let callee: Frame | undefined
  for (const frame of stack) {
    if (isOwnFrame(frame) || isFsWrapperFrame(frame)) continue
    if (!isNodeFrame(frame)) {
      // The only public sync function of `fs` that has no name.
      const isNativeRealpath = callee?.file === 'node:fs' && callee.function === ANONYMOUS
      return call ?? (isNativeRealpath ? 'fs.realpathSync.native' : undefined)
    }
    call = getFrameCall(frame, call) ?? call
    callee = frame
  }
  return call
}

/** Only stdout and stderr can make a stream write block. */
export const isStreamWrite = (stack: Frame[]): boolean =>
  stack.some(({ file, function: name }) => file === 'node:internal/streams/writable' && /write/i.test(name))

/** Pino's destination sleeps and retries while its pipe is full. */
export const isLogWrite = (stack: Frame[]): boolean => stack.some((frame) => getPackageName(frame) === 'sonic-boom')
