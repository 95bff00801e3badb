import { inspect } from 'node:util'
import { LoopwatchError } from './errors'

/** Returns the value if it is right, and throws a coded error that names it if not. */
export type Check<Value> = (value: unknown, name: string) => Value

export function createOptionError(name: string, expected: string, value: unknown): LoopwatchError {
  const received = inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 3, breakLength: Infinity })
  return new LoopwatchError('LOOPWATCH_ERR_INVALID_OPTION', name, expected, received.slice(0, 200))
}

export function createCheck<Value>(expected: string, isValid: (value: unknown) => boolean): Check<Value> {
  return (value, name) => {
    if (!isValid(value)) throw createOptionError(name, expected, value)
    return value as Value
  }
}

export const createRangeCheck = (min: number, max: number): Check<number> =>
  createCheck(`a number from ${min} to ${max}`, (value) => typeof value === 'number' && value >= min && value <= max)

const DAY_MS = 86_400_000

export const createDurationCheck = (min: number): Check<number> => createRangeCheck(min, DAY_MS)

export const checkText = createCheck<string>(
  'a string that is not empty',
  (value) => typeof value === 'string' && value !== ''
)

export const checkBoolean = createCheck<boolean>('true or false', (value) => typeof value === 'boolean')

export const createFunctionCheck = <Callback>(): Check<Callback> =>
  createCheck('a function', (value) => typeof value === 'function')

export const createArrayCheck =
  <Item>(check: Check<Item>, max: number): Check<Item[]> =>
  (value, name) => {
    if (!Array.isArray(value) || value.length > max)
      throw createOptionError(name, `an array of at most ${max} items`, value)
    return Array.from(value, (item, index) => check(item, `${name}[${index}]`))
  }

/** An object whose fields are all optional. The result leaves out those that are `undefined`. */
export const createObjectCheck =
  <Shape extends object>(
    checks: { [Key in keyof Shape]-?: Check<Exclude<Shape[Key], undefined>> }
  ): Check<Partial<Shape>> =>
  (value, name) => {
    if (typeof value !== 'object' || value === null || Array.isArray(value))
      throw createOptionError(name || 'options', 'an object', value)
    const entries = Object.entries(value).flatMap(([key, field]) => {
      const path = name === '' ? key : `${name}.${key}`
      if (!Object.hasOwn(checks, key))
        throw new LoopwatchError('LOOPWATCH_ERR_UNKNOWN_OPTION', path, Object.keys(checks))
      return field === undefined ? [] : [[key, checks[key as keyof Shape](field, path)]]
    })
    return Object.fromEntries(entries) as Partial<Shape>
  }

export const allowFalse =
  <Value>(check: Check<Value>): Check<Value | false> =>
  (value, name) =>
    value === false ? value : check(value, name)

/** The text `false` is that value, for the options that take it. */
export function readEnvNumber<Value>(env: NodeJS.ProcessEnv, variable: string, check: Check<Value>): Value | undefined {
  const text = env[variable]?.trim()
  if (!text) return undefined
  return check(text.toLowerCase() === 'false' ? false : Number.isNaN(Number(text)) ? text : Number(text), variable)
}

export function readEnvBoolean(env: NodeJS.ProcessEnv, variable: string): boolean | undefined {
  const value = env[variable]?.trim().toLowerCase()
  if (!value) return undefined
  if (!['0', 'false', '1', 'true'].includes(value)) throw createOptionError(variable, '1 or 0', env[variable])
  return value === '1' || value === 'true'
}
