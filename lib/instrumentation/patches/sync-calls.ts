// Times the calls that block the thread without using it.

import { syncBuiltinESMExports } from 'node:module'
import { now } from '../clock'
import { SELF } from '../context/owner'
import { getCurrentOwner } from '../context/ownership'
import type { Recorder } from '../loop/recorder'
import { encodeJson, Flag, type SharedState, Time } from '../shared-state'
import { CallSites, type SyncCall } from '../stacks/call-sites'
import { type AnyFunction, patchMethod } from './patch'
import { getIoApis, type SyncApi } from './sync-apis'

const NO_STEP = -1
const STANDARD_FDS: unknown[] = [1, 2]
const STANDARD_PATHS: unknown[] = ['/dev/stdout', '/dev/stderr']

/** For the test guard. With one, every call gets a stack. */
export interface CallObserver {
  /** Whether to take no stack now. */
  readonly isPaused: boolean
  /** Called before each call. Returns what to call after it. */
  onCall(): () => void
}

export class SyncCalls {
  observer: CallObserver | undefined
  readonly sites: CallSites
  readonly #recorder: Recorder
  readonly #shared: SharedState
  #publishedLabel: Uint16Array | undefined
  /** The step in which a wrapper is running. Not a flag, which a `vm` timeout would leave set, as it skips `finally`. */
  #insideStep = NO_STEP
  /** The file that `readFileSync` or its like goes on to read and close, or that the logger writes to. */
  #file: { fd: unknown; site: SyncCall | undefined } | undefined

  constructor(recorder: Recorder, shared: SharedState) {
    this.sites = new CallSites(recorder.requests)
    this.#recorder = recorder
    this.#shared = shared
  }

  start(): Disposable {
    const apis = getIoApis()
    const patches = new DisposableStack()
    // It is slow, and publishes everyone else's patches too. Wrapped bindings reach ES modules without it.
    const publish = apis.some(({ isBinding }) => isBinding) ? () => {} : syncBuiltinESMExports
    patches.defer(publish)
    patches.defer(() => void this.drain())
    for (const api of apis) patches.defer(this.wrap(api))
    publish()
    return patches
  }

  drain(): SyncCall[] {
    this.#file = undefined
    this.#insideStep = this.#shared.flags[Flag.CallStep] = NO_STEP
    return this.sites.drain()
  }

  /** Returns the undo. The wrapper only passes calls on while we are off. */
  wrap(api: SyncApi): () => void {
    return patchMethod(api.target, api.name, (original) => this.#timeCall(api, original))
  }

  #timeCall(api: SyncApi, original: AnyFunction): AnyFunction {
    const calls = this
    const { flags, times } = this.#shared
    let bareLabel: Uint16Array | undefined
    const { syncCall } = {
      syncCall(this: unknown, ...args: unknown[]): unknown {
        if (!calls.#isWatched(api, args)) return Reflect.apply(original, this, args)
        let site: SyncCall | undefined
        let afterCall: (() => void) | undefined
        let entryTime = NaN
        let start = NaN
        try {
          entryTime = now()
          calls.#insideStep = flags[Flag.Step]
          afterCall = calls.observer?.onCall()
          site = calls.#findSite(api, args[0], syncCall, entryTime)
          bareLabel ??= encodeJson('call', { call: api.call, stack: [] })
          calls.#publish(site?.label ?? bareLabel)
          times[Time.CallStart] = start = now()
          flags[Flag.CallStep] = flags[Flag.Step]
        } catch {
          // Near the stack's limit there may be no room for our part; the app's call must still be made.
        }
        try {
          const result = Reflect.apply(original, this, args)
          if (api.name === 'open' && (site ? site.call !== 'fs.openSync' : STANDARD_PATHS.includes(args[0])))
            calls.#file = { fd: result, site }
          return result
        } finally {
          try {
            if (api.name === 'close') calls.#file = undefined
            const end = now()
            if (site !== undefined) site.ms += end - start || 0
            calls.#recorder.buffer.getCallTimes()[api.kind === 'io' ? 'ioMs' : 'waitMs'] += end - entryTime || 0
            afterCall?.()
          } catch {
            // As above.
          }
          calls.#insideStep = flags[Flag.CallStep] = NO_STEP
        }
      }
    }
    return syncCall
  }

  #publish(label: Uint16Array): void {
    if (label !== this.#publishedLabel) this.#shared.call.writeEncoded(label)
    this.#publishedLabel = label
  }

  #isWatched({ isAsync }: SyncApi, args: unknown[]): boolean {
    const { clock } = this.#recorder
    if (clock === undefined || this.#insideStep === this.#shared.flags[Flag.Step]) return false
    if (STANDARD_FDS.includes(args[0]) || args[0] === (clock.file.fd ?? -1)) return false
    return isAsync === undefined || !args.some(isAsync)
  }

  #findSite(api: SyncApi, file: unknown, wrapper: Function, time: number): SyncCall | undefined {
    const owner = getCurrentOwner()
    if (owner === SELF || this.observer?.isPaused || STANDARD_PATHS.includes(file)) return undefined
    if (this.#file !== undefined && this.#file.fd === file) return this.#file.site
    // A child process is rare and may hang, so it is worth a stack outside requests too.
    const isRare = api.call.startsWith('child_process')
    if (owner.isBackground && !isRare) return undefined
    const site = this.sites.find(api, owner, wrapper, time, isRare || this.observer !== undefined)
    if (site?.caller === 'logger' && typeof file === 'number') this.#file = { fd: file, site: undefined }
    return site
  }
}
