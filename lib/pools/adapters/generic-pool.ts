import { hasMethods, type Library } from '../adapter'
import { CheckoutRecorder } from '../checkout-recorder'
import { wrapMethod } from './wrap-method'

interface GenericPool {
  max: number
  available: number
  borrowed: number
}

export const genericPool: Library = {
  name: 'generic-pool',
  createAdapter(target) {
    if (!hasMethods(target, 'acquire', 'release', 'destroy') || !('borrowed' in target)) return undefined
    const pool = target as GenericPool
    return {
      counts: () => ({ limit: pool.max, idle: pool.available, used: pool.borrowed }),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        yield wrapMethod(pool, 'release', recorder.wrapRelease)
        yield wrapMethod(pool, 'destroy', recorder.wrapRelease)
        yield wrapMethod(pool, 'acquire', (acquire) => recorder.wrapAcquire(acquire))
      }
    }
  }
}
