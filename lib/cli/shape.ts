/** Copies what it knows of untrusted JSON, within bounds, or throws a ShapeError. */
export type Reader<Value> = (value: unknown) => Value

export class ShapeError extends Error {
  readonly path: string[] = []

  get explanation(): string {
    return `expected ${this.message}${this.path.length > 0 ? ` in "${this.path.join('.')}"` : ''}`
  }
}

/** Longer than any path or advice, and short enough that a thousand problems stay small. */
const MAX_TEXT_LENGTH = 500

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

export const readString: Reader<string> = (value) => {
  if (typeof value !== 'string') throw new ShapeError('text')
  // A bare slice would keep the whole of the long string in memory.
  return value.length > MAX_TEXT_LENGTH ? structuredClone(`${value.slice(0, MAX_TEXT_LENGTH)}…`) : value
}

export function createNumberReader(max: number): Reader<number> {
  return (value) => {
    if (typeof value !== 'number' || !(value >= 0 && value <= max)) throw new ShapeError(`a number from 0 to ${max}`)
    return value
  }
}

export function createEnumReader<const Value>(values: readonly Value[]): Reader<Value> {
  return (value) => {
    if (!values.includes(value as Value)) throw new ShapeError(`one of ${values.join(', ')}`)
    return value as Value
  }
}

export function allowMissing<Value>(read: Reader<Value>): Reader<Value | undefined> {
  return (value) => (value === undefined || value === null ? undefined : read(value))
}

/** pino's `redact` replaces a value with a string. The record is still usable without that field. */
export function allowRedacted<Value>(read: Reader<Value>): Reader<Value | undefined> {
  const readOptional = allowMissing(read)
  return (value) => (typeof value === 'string' ? undefined : readOptional(value))
}

/** Keeps the first `maxLength` items: every list that the plugin writes has the most important first. */
export function createArrayReader<Item>(read: Reader<Item>, maxLength: number): Reader<Item[]> {
  return (value) => {
    if (!Array.isArray(value)) throw new ShapeError('a list')
    return value.slice(0, maxLength).map(read)
  }
}

export type Fields<Value> = { [Key in keyof Value]: Reader<Value[Key]> }

export function createObjectReader<Value>(fields: Fields<Value>): Reader<Value> {
  const entries = Object.entries<Reader<unknown>>(fields)
  return (value) => {
    if (!isObject(value)) throw new ShapeError('an object')
    const copy: Record<string, unknown> = {}
    for (const [key, read] of entries) {
      try {
        copy[key] = read(value[key])
      } catch (error) {
        if (error instanceof ShapeError) error.path.unshift(key)
        throw error
      }
    }
    return copy as Value
  }
}
