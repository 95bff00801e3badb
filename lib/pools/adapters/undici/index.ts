// undici's diagnostics channels do not identify the dispatcher, and `compose()` binds the public `dispatch`. This adapter
// therefore wraps the private method that the public one calls.

import type { AnyFunction } from '../../../instrumentation/patches/patch'
import { createCannotWatchError, hasMethods, type Library, type Undo } from '../../adapter'
import { CheckoutRecorder } from '../../checkout-recorder'
import { wrapMethod } from '../wrap-method'
import { getAgents, getCounts, unwrapProxyAgent } from './counts'
import { getField, getSymbol } from './fields'
import { wrapHandler } from './watched-handler'

interface DispatchOptions {
  origin?: unknown
  allowH2?: boolean
}

const getGlobalDispatcher = (version: number): object | undefined =>
  Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${version}`))

/** undici 8, and so Node 26, exposes its global dispatcher to older copies through a wrapper. */
function unwrapLegacyWrapper(dispatcher: object): object {
  const isWrapper = dispatcher === getGlobalDispatcher(1) && dispatcher.constructor.name.endsWith('Dispatcher1Wrapper')
  return (isWrapper && getGlobalDispatcher(2)) || dispatcher
}

/** An agent's own key for a pool. undici 8 has a second one for an origin's requests that rule out HTTP/2. */
function getPartition({ origin, allowH2 }: DispatchOptions, mayUseH2: boolean): string | undefined {
  if (typeof origin !== 'string' && !(origin instanceof URL)) return undefined
  return mayUseH2 && allowH2 === false ? `${String(origin)}#http1-only` : String(origin)
}

/** In undici 5 and 6 the method replaces itself on its first call, and our wrapper with it. */
function wrapAndRewrap(dispatcher: object, key: symbol, wrap: (original: AnyFunction) => AnyFunction): Undo {
  let undo: Undo | undefined
  const rewrapping = (original: AnyFunction) =>
    wrap(function (...args) {
      const before = Reflect.get(dispatcher, key)
      try {
        return original.apply(this, args)
      } finally {
        if (undo !== undefined && Reflect.get(dispatcher, key) !== before) undo = wrapMethod(dispatcher, key, wrap)
      }
    })
  undo = wrapMethod(dispatcher, key, rewrapping)
  return () => {
    undo?.()
    undo = undefined
  }
}

export const undici: Library = {
  name: 'undici',
  createAdapter(target) {
    if (!hasMethods(target, 'dispatch', 'request', 'pipeline', 'upgrade')) return undefined
    const dispatcher = unwrapProxyAgent(unwrapLegacyWrapper(target))
    const dispatch = getSymbol(dispatcher, 'dispatch')
    if (dispatch === undefined)
      throw createCannotWatchError(
        'this dispatcher hides the Agent, Pool or Client that has its connections, so pass that one'
      )
    const intercepted = getSymbol(dispatcher, 'Intercepted Dispatch')
    const [agent] = getAgents(dispatcher)
    const mayUseH2 = agent !== undefined && getField<DispatchOptions>(agent, 'options')?.allowH2 !== false
    return {
      counts: () => getCounts(dispatcher),
      *observe(ask, onFailure) {
        const recorder = new CheckoutRecorder(ask, onFailure)
        const wrap = (send: AnyFunction): AnyFunction =>
          function caller(...args) {
            const partition = agent && getPartition(args[0] as DispatchOptions, mayUseH2)
            const checkout = recorder.beginCheckout(caller, 'response', partition)
            args[1] = wrapHandler(args[1] as object, checkout, recorder)
            return recorder.callAcquire(checkout, send, this, args)
          }
        yield intercepted ? wrapAndRewrap(dispatcher, intercepted, wrap) : wrapMethod(dispatcher, dispatch, wrap)
      }
    }
  }
}
