import { fileURLToPath } from 'node:url'
import type { Frame } from './finding'
import { PACKAGE_DIRECTORY } from './paths'

export const ANONYMOUS = '<anonymous>'

export function toPath(file: string): string {
  if (!file.startsWith('file://')) return file.startsWith('data:') ? 'data:' : file
  try {
    return fileURLToPath(file)
  } catch {
    return file
  }
}

export const isNodeFrame = ({ file }: Frame): boolean => file.startsWith('node:')

/** It matches another installed version of this package too. */
export const isOwnFrame = ({ file }: Frame): boolean =>
  (PACKAGE_DIRECTORY !== undefined && file.startsWith(PACKAGE_DIRECTORY)) ||
  /[\\/]fastify-loopwatch[\\/]dist[\\/]/.test(file)

const isInDependency = ({ file }: Frame) => /(^|[\\/])(node_modules[\\/]|\.pnp\.(cjs|loader\.mjs)$)/.test(file)

/** The app's own code: a file outside `node_modules`, Node and this package. Generated code has no file. */
export const isAppFrame = (frame: Frame): boolean =>
  !isNodeFrame(frame) &&
  !isInDependency(frame) &&
  !isOwnFrame(frame) &&
  /[\\/]|^\[(eval|stdin)/.test(frame.file) &&
  !frame.file.startsWith('wasm:')

export const isLoaderFrame = ({ file }: Frame): boolean =>
  file.startsWith('node:internal/modules/') || file === 'node:internal/bootstrap/realm'

/** The name of the package that a frame lies in. */
export const getPackageName = ({ file }: Frame): string | undefined =>
  /.*node_modules[\\/]((?:@[^\\/]+[\\/])?[^\\/]+)/.exec(file)?.[1]?.replace('\\', '/')

const FS_WRAPPER = /^(graceful-fs|@opentelemetry\/(instrumentation-fs|api|context-async-hooks))$/
const FS_WRAPPER_FILE =
  /\.pnp\.cjs$|fastify-loopwatch[\\/]dist[\\/](measure|instrumentation)[\\/]patches[\\/]sync-calls\.js$/

/** Such code only passes a call of `fs` on: Yarn's Plug'n'Play, tracing, or another installed version of us. */
export const isFsWrapperFrame = (frame: Frame): boolean =>
  FS_WRAPPER_FILE.test(frame.file) || FS_WRAPPER.test(getPackageName(frame) ?? '')

const isHookFrame = ({ file }: Frame) => file === 'node:internal/async_hooks' || file === 'node:internal/promise_hooks'

/** Node only passes from one promise or tick to the next. */
export const isBetweenMicrotasks = (stack: Frame[]): boolean =>
  stack[0] === undefined || (stack[0].file === 'node:internal/process/task_queues' && stack.every(isNodeFrame))

/** Cuts our frames, the hooks that call them, the parts of Node that they call, and the callers of another owner. */
export function removeOwnFrames(stack: Frame[]): Frame[] {
  const switchDepth = stack.findIndex((frame) => frame.function === 'runAs' && isOwnFrame(frame))
  const isCaller = (frame: Frame, depth: number) => depth > switchDepth && !isNodeFrame(frame) && !isOwnFrame(frame)
  const end = switchDepth < 0 ? -1 : stack.findIndex(isCaller)
  const innermost = stack.findIndex((frame) => !isNodeFrame(frame))
  const start = stack[innermost] !== undefined && isOwnFrame(stack[innermost]) ? innermost : 0
  return stack.slice(start, end < 0 ? undefined : end).filter((frame) => !isOwnFrame(frame) && !isHookFrame(frame))
}
