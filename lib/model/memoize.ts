/** Remembers results. When it has `most` of them, it forgets all and begins again. */
export function memoize<Key, Value>(compute: (key: Key) => Value, maxSize = Infinity): (key: Key) => Value {
  const cache = new Map<Key, Value>()
  return (key) => {
    if (cache.has(key)) return cache.get(key) as Value
    if (cache.size >= maxSize) cache.clear()
    const value = compute(key)
    cache.set(key, value)
    return value
  }
}
