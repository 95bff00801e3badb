export type AnyFunction = (this: unknown, ...args: unknown[]) => unknown

/**
 * Replaces a method with a wrapper that has its name, length and other properties. A frozen target stays as it is.
 * Returns the undo, which leaves alone a wrapper that someone else has put on top since.
 */
export function patchMethod(
  target: object,
  name: PropertyKey,
  wrap: (original: AnyFunction) => AnyFunction
): () => void {
  const original: unknown = Reflect.get(target, name)
  if (typeof original !== 'function') return () => {}
  const wasOwn = Object.hasOwn(target, name)
  const wrapper = wrap(original as AnyFunction)
  for (const key of Reflect.ownKeys(original)) {
    Reflect.defineProperty(wrapper, key, Reflect.getOwnPropertyDescriptor(original, key) as PropertyDescriptor)
  }
  setProperty(target, name, wrapper)
  return () => {
    if (Reflect.get(target, name) !== wrapper) return
    if (wasOwn) setProperty(target, name, original)
    else Reflect.deleteProperty(target, name)
  }
}

function setProperty(target: object, name: PropertyKey, value: unknown): void {
  try {
    Reflect.set(target, name, value)
  } catch {
    // Frozen intrinsics have setters that throw.
  }
}
