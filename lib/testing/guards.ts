// The stateful part of the guard. Entry points import it only through load.ts.

export { guardSuite } from './guard-suite'
export { guardTest } from './guard-test'
export { prepareRealm } from './prepare'
