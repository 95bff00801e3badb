// Each copy of undici, such as the one inside Node, has private symbols of its own. They share their descriptions.

/** By prototype: an agent may have thousands of pools to read each second. */
const symbolsByClass = new WeakMap<object, Map<string, symbol | undefined>>()

function findSymbol(target: object | null, description: string): symbol | undefined {
  if (target === null) return undefined
  const own = Object.getOwnPropertySymbols(target).find((symbol) => symbol.description === description)
  return own ?? findSymbol(Object.getPrototypeOf(target), description)
}

export function getSymbol(dispatcher: object, description: string): symbol | undefined {
  const prototype = Object.getPrototypeOf(dispatcher) ?? dispatcher
  const symbols = symbolsByClass.get(prototype) ?? new Map<string, symbol | undefined>()
  if (!symbols.has(description))
    symbolsByClass.set(prototype, symbols.set(description, findSymbol(dispatcher, description)))
  return symbols.get(description)
}

export function getField<Value>(dispatcher: object, description: string): Value | undefined {
  const symbol = getSymbol(dispatcher, description)
  return symbol && Reflect.get(dispatcher, symbol)
}
