import type { Checkout } from '../../adapter'
import type { CheckoutRecorder, Transition } from '../../checkout-recorder'

/** What each method of a handler means for its checkout, in undici's older and newer handler API. */
const TRANSITIONS = new Map<unknown, Transition>([
  ['onConnect', 'acquired'],
  ['onRequestStart', 'acquired'],
  ['onHeaders', 'transferred'],
  ['onResponseStart', 'transferred'],
  ['onComplete', 'ended'],
  ['onResponseEnd', 'ended'],
  ['onUpgrade', 'ended'],
  ['onRequestUpgrade', 'ended'],
  ['onError', 'ended'],
  ['onResponseError', 'ended']
])

interface HandlerState {
  handler: object
  checkout: Checkout
  recorder: CheckoutRecorder
}

const TRAPS: ProxyHandler<HandlerState> = {
  getPrototypeOf: ({ handler }) => Object.getPrototypeOf(handler),
  has: ({ handler }, key) => key in handler,
  set: ({ handler }, key, value) => Reflect.set(handler, key, value),
  get({ handler, checkout, recorder }, key) {
    const member: unknown = Reflect.get(handler, key)
    if (typeof member !== 'function' || key === 'constructor') return member
    return (...args: unknown[]) => {
      const transition = TRANSITIONS.get(key)
      if (transition !== undefined) recorder.recordTransition(checkout, transition)
      return checkout.runAsHolder(() => Reflect.apply(member, handler, args))
    }
  }
}

/** The app's handler may be frozen, shared, or have private fields, so it is left as it is and called on itself. */
export const wrapHandler = (handler: object, checkout: Checkout, recorder: CheckoutRecorder): object =>
  new Proxy({ handler, checkout, recorder }, TRAPS)
