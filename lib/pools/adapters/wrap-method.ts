import { type AnyFunction, patchMethod } from '../../instrumentation/patches/patch'
import { createCannotWatchError, type Undo } from '../adapter'

/** By wrapper, the undo that is deferred until a later wrapper is removed, as for a driver's pool and its ORM. */
const deferredUndos = new WeakMap<object, Undo>()

/** Like `patchMethod`, but it throws if the method cannot be replaced. */
export function wrapMethod(target: object, name: PropertyKey, wrap: (original: AnyFunction) => AnyFunction): Undo {
  const getMethod = (): object => Reflect.get(target, name)
  const original = getMethod()
  if (typeof original !== 'function')
    throw createCannotWatchError(`this version of its library has no ${String(name)}()`)
  const restore = patchMethod(target, name, wrap)
  const wrapper = getMethod()
  if (wrapper === original)
    throw createCannotWatchError('it is frozen, sealed or read-only, so its methods cannot be wrapped')
  return function undo() {
    if (getMethod() !== wrapper) return void deferredUndos.set(wrapper, undo)
    restore()
    deferredUndos.get(original)?.()
  }
}
