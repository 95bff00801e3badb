// Every command of a node-redis pool goes through its public `execute()`.

import { hasMethods, type Library } from '../adapter'
import { ignoreLatestGrant } from '../channels/redis'
import { CheckoutRecorder } from '../checkout-recorder'
import { wrapMethod } from './wrap-method'

interface RedisClientPool {
  idleClients: number
  totalClients: number
  tasksQueueLength: number
}

export const redis: Library = {
  name: 'redis',
  createAdapter(target) {
    if (!hasMethods(target, 'execute') || !('tasksQueueLength' in target)) return undefined
    // createClientPool() and withCommandOptions() return objects that inherit from the pool.
    let pool = target as RedisClientPool
    while (!Object.hasOwn(pool, '_self')) pool = Object.getPrototypeOf(pool)
    // The maximum is private. It is the size at which the pool queues a task without adding a client.
    const queue = { limit: Infinity }
    return {
      counts: () => ({ limit: queue.limit, idle: pool.idleClients }),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        const tasks = new WeakSet<Function>()
        yield wrapMethod(pool, 'execute', (execute) => {
          return function caller(...args) {
            const callback = args[0]
            // The pool retries with the same task when it finds a terminated client.
            if (typeof callback !== 'function' || tasks.has(callback)) return execute.apply(this, args)
            const checkout = recorder.beginCheckout(caller, 'library')
            const task = (client: unknown) => {
              ignoreLatestGrant()
              recorder.recordTransition(checkout, 'acquired')
              return checkout.runAsHolder(() => callback(client))
            }
            tasks.add(task)
            const { totalClients, tasksQueueLength } = pool
            const result = recorder.callAcquire(checkout, execute, this, args.with(0, task))
            if (pool.tasksQueueLength > tasksQueueLength && pool.totalClients === totalClients) {
              queue.limit = totalClients
              recorder.recordQueued(checkout, queue)
            }
            return Promise.resolve(result).finally(() => recorder.recordTransition(checkout, 'ended'))
          }
        })
      }
    }
  }
}
