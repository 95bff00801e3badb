import { createCannotWatchError, hasMethods, type Library } from '../adapter'
import { CheckoutRecorder } from '../checkout-recorder'
import { addListeners, type Emitter } from './add-listeners'
import { wrapMethod } from './wrap-method'

interface PgPool extends Emitter {
  options: { max: number | string }
  totalCount: number
  idleCount: number
  _release?: Function
}

/** Without the event, every checkout would be reported as a leak. The pool exposes no version to check. */
const lacksReleaseEvent = ({ _release }: PgPool) => _release !== undefined && !/emit\(.release/.test(String(_release))

// No event marks the start of a wait, so `connect()` is wrapped.
export const pg: Library = {
  name: 'pg',
  createAdapter(target) {
    if (!hasMethods(target, 'connect', 'query') || !('totalCount' in target)) return undefined
    const pool = target as PgPool
    if (lacksReleaseEvent(pool))
      throw createCannotWatchError('this version of pg emits no "release" event, so upgrade pg')
    return {
      counts: () => ({
        limit: Number(pool.options.max) || Infinity,
        idle: pool.idleCount,
        used: pool.totalCount - pool.idleCount
      }),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        yield wrapMethod(pool, 'query', recorder.wrapQuery)
        yield wrapMethod(pool, 'connect', (connect) => recorder.wrapAcquire(connect, 0))
        const release = (_error: unknown, client: unknown) => recorder.recordRelease(client)
        yield* addListeners(pool, { release }, onFailure)
      }
    }
  }
}
