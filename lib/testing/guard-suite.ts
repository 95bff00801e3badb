// Guards every request of every Fastify instance in this process.

import { subscribe } from 'node:diagnostics_channel'
import type { FastifyInstance } from 'fastify'
import { getApp } from '../fastify/plugin'
import { afterPreload, registerEverywhere } from '../fastify/preload'
import { LoopwatchError } from '../model/errors'
import { pluralize } from '../model/format'
import { type Baseline, openBaseline } from './baseline'
import { reportToGitHub } from './github'
import { Guard } from './guard'
import { isUnderTest } from './guard-test'
import { addProbe, flushMonitor, getWatchedApps, waitForMonitor, watchApp } from './monitor-access'
import { type GuardSettings, resolveSettings } from './options'
import { applyPatch } from './patches'
import { muteLog, prepareApp, type Realm } from './prepare'
import type { Problems } from './problems'
import { formatReport, takeBaselineNotes } from './report'
import { getJestRuntimePrototype } from './runners'
import { createDisabledError } from './self-test'
import {
  HOOK_TIMEOUT_MS,
  type Jest,
  trackJestTests,
  trackNodeTests,
  trackTapTests,
  trackVitestTests,
  type Vitest
} from './test-hooks'
import { bindChainToTest, type Test } from './test-registry'

/** Jest and Vitest ignore the exit code of their workers, so only a hook can fail their run. */
export type Runner = { jest: Jest } | { vitest: Vitest }

const SETUP_FILE_REQUIRED =
  'as a preload it cannot fail a run of Jest or Vitest. Name fastify-loopwatch/strict in setupFilesAfterEnv (Jest) or setupFiles (Vitest)'

const printLines = (lines: string[]) => void process.stderr.write(lines.map((line) => `${line}\n`).join(''))

class Suite {
  readonly #settings: GuardSettings
  readonly #baseline: Baseline | undefined
  readonly #guard: Guard
  #realm: Realm
  #hasHook = false
  #hasSeenApp = false
  #selfTestFailure: Error | undefined
  #hasFailed = false
  #hasSummarized = false
  #addedCount = 0
  /** The error of each failed test, rethrown on a retry. */
  readonly #failures = new WeakMap<Test, Error>()

  constructor(realm: Realm, runner: Runner | undefined) {
    this.#realm = realm
    this.#settings = resolveSettings(realm.process.env)
    this.#baseline = openBaseline(this.#settings)
    // `assertNoBlocking` has its own options, and its caller may expect it to reject.
    this.#guard = new Guard(
      this.#settings,
      { includesOwner: () => true, isDelegated: isUnderTest, tracksTests: true },
      this.#baseline
    )
    registerEverywhere(realm.process.env)
    afterPreload.add((app) => this.#guardApp(app))
    // The first `inject()` precedes the boot of the app, so `afterPreload` would be too late.
    subscribe('fastify.initialization', (message) =>
      applyPatch('app.inject', (message as { fastify: FastifyInstance }).fastify, bindChainToTest)
    )
    addProbe(this.#guard)
    if (runner === undefined) {
      trackNodeTests(this.#checkTest)
      trackTapTests()
    }
    // The event loop is empty, so no connection can be released any more.
    process.on('beforeExit', () => this.#guard.recordLeaks())
    process.on('exit', () => this.#onExit())
  }

  /** Call once per test file of Jest or Vitest. */
  installHooks(runner: Runner, realm: Realm): void {
    this.#realm = realm
    this.#hasHook = true
    const isJest = 'jest' in runner
    if (isJest) trackJestTests(runner.jest, this.#checkTest)
    else trackVitestTests(runner.vitest, this.#checkTest)
    const { afterAll } = isJest ? runner.jest : runner.vitest
    afterAll(async () => {
      await this.#guard.waitForFindings(getWatchedApps())
      const failure = this.#takeRemainingFailure()
      if (failure !== undefined) throw failure
      // Vitest ends its workers with no `exit` event.
      if (!isJest) this.#printSummary()
    }, HOOK_TIMEOUT_MS)
  }

  readonly #checkTest = async (test: Test): Promise<void> => {
    if (!this.#isInUse || this.#settings.updatesBaseline) return
    await waitForMonitor()
    const failure = this.#createFailure(this.#guard.problems.take(test), true) ?? this.#failures.get(test)
    if (failure === undefined) return
    this.#failures.set(test, failure)
    throw failure
  }

  /** An app created before this module was loaded is checked only if it registers the plugin. */
  get #isInUse(): boolean {
    return this.#hasSeenApp || this.#guard.hasChecked
  }

  #guardApp(app: FastifyInstance): void {
    // Resolved lazily, because an explicit registration may replace the preload's.
    const getInstances = () => [getApp(app) ?? []].flat()
    app.addHook('onReady', async () => {
      if (!this.#hasHook && (getJestRuntimePrototype() !== undefined || '__vitest_worker__' in globalThis))
        throw new LoopwatchError('LOOPWATCH_ERR_SELF_TEST', SETUP_FILE_REQUIRED)
      this.#hasSeenApp = true
      if (getInstances().length === 0) this.#selfTestFailure = createDisabledError()
      for (const instance of getInstances()) {
        watchApp(instance)
        await prepareApp(app, instance, this.#realm).catch((error: Error) => {
          this.#selfTestFailure = error
        })
      }
    })
    // Runs before the app closes its pools, which a leaked connection would block.
    app.addHook('preClose', () => this.#guard.waitForFindings(getInstances()))
  }

  #createFailure(problems: Problems, isInTest = false): Error | undefined {
    if (problems.isEmpty) return undefined
    this.#hasFailed = true
    const error = new LoopwatchError('LOOPWATCH_ERR_BLOCKED', formatReport(problems, 'strict'))
    // Omit the stack: it has only the guard's frames.
    error.stack = `${error.name}: ${error.message}`
    const annotations = reportToGitHub(problems, error.message, process.env)
    printLines(annotations)
    // node:test's TAP reporter prints stderr as comments, and is the only reporter that prints `message`.
    if (isInTest && !this.#hasHook) error.message = [error.message, ...annotations].join('\n')
    return error
  }

  /** Returns an error for the problems that no individual test has reported. */
  #takeRemainingFailure(): Error | undefined {
    const [problems, selfTestFailure] = [this.#guard.problems.take(), this.#selfTestFailure]
    this.#selfTestFailure = undefined
    this.#hasFailed ||= selfTestFailure !== undefined
    if (selfTestFailure !== undefined) return selfTestFailure
    if (!this.#settings.updatesBaseline) return this.#createFailure(problems)
    if (this.#isInUse) this.#addedCount += this.#baseline?.save() ?? 0
    return undefined
  }

  /** A passing process prints one line, and another only if more baseline entries were added. */
  #printSummary(): void {
    if (!this.#isInUse || this.#hasFailed || (this.#hasSummarized && this.#addedCount === 0)) return
    const { requests, jobs } = this.#guard.counts
    const checked = `${pluralize(requests, 'request')}${jobs > 0 ? ` and ${pluralize(jobs, 'job')}` : ''}`
    const result =
      this.#addedCount > 0 ? `${pluralize(this.#addedCount, 'problem')} added to the baseline` : 'no problems'
    const notes = this.#baseline === undefined ? [] : takeBaselineNotes(this.#baseline)
    printLines([[`fastify-loopwatch checked ${checked}: ${result}.`, ...notes].join(' ')])
    this.#hasSummarized = true
    this.#addedCount = 0
  }

  #onExit(): void {
    try {
      flushMonitor()
      const failure = this.#takeRemainingFailure()
      if (failure === undefined) this.#printSummary()
      else printLines([failure.message])
    } catch (error) {
      this.#hasFailed = true
      printLines([(error as Error).message])
    }
    if (this.#hasFailed) process.exitCode ||= 1
  }
}

let suite: Suite | undefined

export function guardSuite(realm: Realm, runner: Runner | undefined): void {
  muteLog()
  suite ??= new Suite(realm, runner)
  if (runner !== undefined) suite.installHooks(runner, realm)
}
