// Registers each runner's tests, and checks a test when it ends if the runner has a hook for that.

import { AsyncResource, executionAsyncResource } from 'node:async_hooks'
import { tracingChannel } from 'node:diagnostics_channel'
import type { TestContext } from 'node:test'
import type { AnyFunction } from '../instrumentation/patches/patch'
import { LoopwatchError } from '../model/errors'
import { applyPatch } from './patches'
import { type Test, testRegistry } from './test-registry'

/** Rejects if the requests of `test` have violations. */
export type CheckTest = (test: Test) => Promise<void>

type Hook<Listener> = (listener: Listener, timeoutMs?: number) => void

interface VitestTask {
  fullTestName: string
  fails?: boolean
}

export interface Vitest {
  aroundEach: Hook<(run: () => Promise<void>, context: { task: VitestTask }) => Promise<void>>
  afterEach: Hook<(context: { task: VitestTask }) => unknown>
  afterAll: Hook<() => Promise<void>>
}

export interface Jest {
  beforeEach: Hook<() => void>
  afterEach: Hook<() => unknown>
  afterAll: Hook<() => Promise<void>>
  expect: {
    getState(): {
      /** Despite its name, it is defined for sequential tests too. */
      currentConcurrentTestName(): string
      currentTestIdentity(): object | undefined
    }
  }
}

export const HOOK_TIMEOUT_MS = 30_000

function assertRunnerApi(runner: string, api: object, method: string): void {
  if (!(method in api))
    throw new LoopwatchError(
      'LOOPWATCH_ERR_SELF_TEST',
      `this version of ${runner} has no ${method}(). Upgrade ${runner}`
    )
}

/** A retry reuses the `Test` and so fails again: a sync call that fills a cache occurs only in the first attempt. */
class HookedTests {
  readonly #tests = new WeakMap<object, Test>()
  readonly #endedKeys = new WeakSet<object>()

  getTest(key: object, name: string): Test {
    return this.#tests.getOrInsertComputed(key, () => ({ name, isRunning: () => !this.#endedKeys.has(key) }))
  }

  startTest(key: object, name: string): Test {
    const test = this.getTest(key, name)
    this.#endedKeys.delete(key)
    testRegistry.addTest(test)
    return test
  }

  async endTest(key: object, checkTest?: CheckTest): Promise<void> {
    const test = this.#tests.get(key)
    this.#endedKeys.add(key)
    if (test !== undefined) await checkTest?.(test)
  }
}

export function trackJestTests({ beforeEach, afterEach, expect }: Jest, checkTest: CheckTest): void {
  const tests = new HookedTests()
  const getKey = () => expect.getState().currentTestIdentity?.()
  const getName = () => expect.getState().currentConcurrentTestName()
  // Jest runs no hooks around a concurrent test, so its problems have its name but fail the file.
  testRegistry.getTestFromRunner = () => {
    const key = getKey()
    return key && tests.getTest(key, getName())
  }
  beforeEach(() => {
    assertRunnerApi('Jest', expect.getState(), 'currentTestIdentity')
    tests.startTest(getKey() as object, getName())
  })
  afterEach(() => tests.endTest(getKey() ?? {}, checkTest), HOOK_TIMEOUT_MS)
}

export function trackVitestTests(vitest: Vitest, checkTest: CheckTest): void {
  assertRunnerApi('Vitest', vitest, 'aroundEach')
  const tests = new HookedTests()
  // Vitest parses these parameter lists, and requires a destructured context.
  vitest.aroundEach((run, { task }) => testRegistry.storage.run(tests.startTest(task, task.fullTestName), run))
  // `test.fails` would invert the guard's failure, so the problems of such a test fail the file.
  vitest.afterEach(({ task }) => tests.endTest(task, task.fails ? undefined : checkTest), HOOK_TIMEOUT_MS)
}

/** The async resource of a test: https://github.com/nodejs/node/blob/v26.15.1/lib/internal/test_runner/test.js#L588 */
interface NodeTestResource {
  parent?: NodeTestResource | null
  isTodo?: boolean
  skipped?: boolean
  expectFailure?: unknown
}

/** Neither the channel's message nor `TestContext` exposes these options. */
const isFailureIgnored = (test: NodeTestResource | null | undefined): boolean =>
  Boolean(test && (test.isTodo || test.skipped || test.expectFailure || isFailureIgnored(test.parent)))

/** Uses the tracing channel because a global hook would start node:test in a process that may not use it. */
export function trackNodeTests(checkTest: CheckTest): void {
  const { storage } = testRegistry
  tracingChannel<{ type: string }, Test | undefined>('node.test').start.bindStore(storage, ({ type }) => {
    const parent = storage.getStore()
    const resource: NodeTestResource = executionAsyncResource()
    // The root test, which has no parent, represents the file.
    if (type !== 'test' || !resource.parent) return parent
    const context = process.getBuiltinModule('node:test').getTestContext() as TestContext
    const test = { name: context.fullName, parent, isRunning: () => !context.signal.aborted }
    testRegistry.addTest(test)
    // The runner keeps only a test's first error. Problems that cannot fail the test are reported at exit.
    const checkIfReportable = () => (context.error || isFailureIgnored(resource) ? undefined : checkTest(test))
    // A failed `after` hook skips the later ones, so the check is appended after all of the test's own.
    context.after(() => context.after(checkIfReportable))
    return test
  })
}

interface TapTest {
  name: string
  parent?: TapTest
  started: boolean
  results?: object
}

const testsByTapTest = new WeakMap<TapTest, Test>()

const getTapPath = ({ parent, name }: TapTest): string[] => (parent === undefined ? [] : [...getTapPath(parent), name])

function registerTapTest(tapTest: TapTest): Test {
  const test = {
    name: getTapPath(tapTest).join(' > '),
    parent: tapTest.parent && testsByTapTest.get(tapTest.parent),
    isRunning: () => tapTest.results === undefined
  }
  testRegistry.addTest(test)
  return test
}

/** tap runs each test in an AsyncResource named TapWrap. A tap hook would start tap in a process that may not use it. */
export function trackTapTests(): void {
  applyPatch(
    'AsyncResource.prototype.runInAsyncScope',
    AsyncResource.prototype,
    (original) =>
      function (callback, ...rest) {
        const resource = this as { test?: TapTest }
        const tapTest = resource.constructor?.name === 'TapWrap' ? resource.test : undefined
        // The root test, which has no parent, represents the file.
        if (tapTest?.parent === undefined || !tapTest.started) return original.call(this, callback, ...rest)
        const test = testsByTapTest.getOrInsertComputed(tapTest, registerTapTest)
        const runInTest: AnyFunction = function (...args) {
          return testRegistry.storage.run(test, () => Reflect.apply(callback as AnyFunction, this, args))
        }
        return original.call(this, runInTest, ...rest)
      }
  )
}
