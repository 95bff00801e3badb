// piscina has no event for the start of a task. Tasks start in order, so the oldest unfinished ones are the holders.

import { type Checkout, createCannotWatchError, hasMethods, type Library } from '../adapter'
import { CheckoutRecorder } from '../checkout-recorder'
import { wrapMethod } from './wrap-method'

interface Piscina {
  maxThreads: number
  idleThreads: number
  options: { concurrentTasksPerWorker: number; taskQueue?: object }
}

const FIFO_QUEUES = ['FixedQueue', 'ArrayTaskQueue']

export const piscina: Library = {
  name: 'piscina',
  createAdapter(target) {
    if (!hasMethods(target, 'run') || !('maxThreads' in target && 'idleThreads' in target)) return undefined
    const pool = target as Piscina
    const { concurrentTasksPerWorker, taskQueue } = pool.options
    if (taskQueue !== undefined && !FIFO_QUEUES.includes(taskQueue.constructor.name))
      throw createCannotWatchError('it has a custom taskQueue, so the order in which its tasks start is unknown')
    const limit = pool.maxThreads * concurrentTasksPerWorker
    return {
      counts: () => ({ limit, idle: pool.idleThreads * concurrentTasksPerWorker }),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        const waiting = new Set<Checkout>()
        let runningCount = 0
        const startTasks = () => {
          for (const checkout of waiting) {
            if (runningCount === limit) return
            runningCount++
            waiting.delete(checkout)
            recorder.recordTransition(checkout, 'acquired')
          }
        }
        const endTask = (checkout: Checkout) => {
          if (!waiting.delete(checkout)) runningCount--
          recorder.recordTransition(checkout, 'ended')
          startTasks()
        }
        yield wrapMethod(pool, 'run', (run) => {
          return function caller(...args) {
            const checkout = recorder.beginCheckout(caller, 'library')
            const result = recorder.callAcquire(checkout, run, this, args)
            waiting.add(checkout)
            startTasks()
            return Promise.resolve(result).finally(() => endTask(checkout))
          }
        })
      }
    }
  }
}
