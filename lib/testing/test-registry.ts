// Tracks the running tests, so that a problem can name the test that made the request.

import { AsyncLocalStorage } from 'node:async_hooks'
import type { Owner } from '../instrumentation/context/owner'
import type { AnyFunction } from '../instrumentation/patches/patch'
import { applyPatch } from './patches'

export interface Test {
  name: string
  parent?: Test
  isRunning(): boolean
}

/** A request on a socket has the async context of `listen()`, which does not identify its sender. */
export const isOnSocket = ({ response }: Owner): boolean => response !== undefined && !('isLightMyRequest' in response)

class TestRegistry {
  readonly storage = new AsyncLocalStorage<Test | undefined>()
  #startedTests: Test[] = []
  /** Replaced for a runner that tracks the async context of its tests itself. */
  getTestFromRunner = (): Test | undefined => undefined

  addTest(test: Test): void {
    this.#startedTests = [...this.#startedTests.filter((other) => other !== test && other.isRunning()), test]
  }

  /** Call when `owner` begins. Returns `undefined` if several running tests could have started it. */
  findTest(owner: Owner): Test | undefined {
    const test = isOnSocket(owner) ? undefined : (this.storage.getStore() ?? this.getTestFromRunner())
    if (test?.isRunning()) return test
    const runningTests = this.#startedTests.filter((candidate) => candidate.isRunning())
    const parents = new Set(runningTests.map(({ parent }) => parent))
    const innermostTests = runningTests.filter((candidate) => !parents.has(candidate))
    return innermostTests.length === 1 ? innermostTests[0] : undefined
  }
}

export const testRegistry = new TestRegistry()

/**
 * `inject()` returns a chain that sends the request when `then` is called. If a test returns the chain, the runner
 * calls `then` outside that test's context.
 */
export const bindChainToTest = (inject: AnyFunction): AnyFunction =>
  function (...args) {
    const test = testRegistry.storage.getStore()
    const chain = Reflect.apply(inject, this, args)
    const runInTest = (then: AnyFunction): AnyFunction =>
      function (...callbacks) {
        return testRegistry.storage.run(test, () => Reflect.apply(then, this, callbacks))
      }
    if (test !== undefined && Object(chain) === chain) applyPatch('chain.then', chain as object, runInTest)
    return chain
  }
