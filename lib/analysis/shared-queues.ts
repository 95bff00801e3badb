import type { Frame } from '../model/finding'
import { getPackageName, isAppFrame } from '../model/frames'

/**
 * Packages that start one caller's job from the end of another's. Entered by `submit`, they run the caller's own job.
 * One with `dequeue` does so only in that function.
 */
const QUEUES = new Map<string | undefined, { submit?: RegExp; dequeue?: RegExp }>([
  ['p-queue', { submit: /(^|\.)(add|addAll)$/ }],
  // From version 5 each job keeps its own context.
  ['p-limit', { dequeue: /^next$/ }],
  ['fastq', { submit: /(^|\.)(push|unshift)$/ }],
  ['async', { submit: /^(each|map|parallel|series|waterfall|auto|awaitable)/ }],
  ['async-mutex', {}],
  ['async-lock', { submit: /acquire$/ }],
  ['bottleneck', {}],
  ['bluebird', { submit: /^(Promise|constructor)$|attempt|try$/ }],
  ['q', {}],
  ['pg-pool', {}],
  ['generic-pool', {}],
  ['mysql', {}]
])

/** A bound callback and a handler run in their own context, whoever calls them. */
const restoresContext = (frame: Frame) => /(^|\.)(runInAsyncScope|preHandlerCallbackInner)$/.test(frame.function)

/** Whether one of those packages called the app's code, other than to run a job as it was submitted. */
export function isCalledByQueue(stack: Frame[]): boolean {
  const outer = stack.slice(stack.findIndex(isAppFrame) + 1)
  const restoreDepth = outer.findIndex(restoresContext)
  const callers = restoreDepth < 0 ? outer : outer.slice(0, restoreDepth)
  const restoringPackage =
    restoreDepth < 0 ? undefined : outer.slice(restoreDepth + 1, restoreDepth + 2).map(getPackageName)[0]
  return callers.some((frame, depth) => {
    const name = getPackageName(frame)
    const queue = QUEUES.get(name)
    // A release that restores each job's context itself, as p-queue 10 does.
    if (queue === undefined || name === restoringPackage) return false
    if (queue.dequeue !== undefined) return queue.dequeue.test(frame.function)
    const isEntry = !callers.slice(depth + 1).some((caller) => getPackageName(caller) === name)
    return isEntry && queue.submit?.test(frame.function) !== true
  })
}
