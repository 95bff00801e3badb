// Tells the recorder whose callback is about to run. This runs for every callback and promise, so it does little.

import { AsyncResource, createHook, executionAsyncResource } from 'node:async_hooks'
import { promiseHooks } from 'node:v8'
import { Source } from '../../model/stall-trace'
import { nextTick } from '../clock'
import { reportFailure } from '../failure'
import type { Recorder } from '../loop/recorder'
import { Flag, type SharedState } from '../shared-state'
import { getConnectionUser, getExchangeOwner, type Handle } from './connections'
import { BACKGROUND, type Owner, SELF } from './owner'
import { getCurrentOwner, ownerStorage } from './ownership'
import { COUNTER_MASK } from './requests'

/** Is notified of every resource except promises, ticks, timers, immediates and the parsers of incoming requests. */
export interface ResourceWatcher {
  created(id: number, type: string, resource: object): void
  calledBack?(id: number): void
}

export interface Hooks extends Disposable {
  addResourceWatcher(watcher: ResourceWatcher): Disposable
  /** Call it from the heartbeat, which runs inside no other callback. */
  refresh(): void
}

/** By the class of the resource. `node:http` gives its own sockets a new context for each use, so they are not here. */
const SOURCES = new Map<string | undefined, Source>([
  // A tick is a plain object.
  ['Object', Source.Continuation],
  ['Timeout', Source.Timer],
  ['Immediate', Source.Immediate],
  ['HTTPServerAsyncResource', Source.HttpParser],
  ['MessagePort', Source.Message],
  ...['TCP', 'TLSWrap', 'Pipe', 'UDP', 'Http2Session', 'Worker', 'Process'].map(
    (name) => [name, Source.Connection] as const
  )
])
/** The size of the cache of sources by async id. Node creates nine ticks for the simplest request. */
const CACHE_SIZE = 512
/** About ten thousand requests. */
const START_UP_STEPS = 200_000

/** Returning an object from a base constructor lets a subclass add a private field to it, which nobody else sees. */
const Identity = function (target: object) {
  return target
} as unknown as new (
  target: object
) => object

/**
 * `runInAsyncScope` calls `before` ahead of switching context, so the owner is recorded when the resource is created.
 * https://github.com/nodejs/node/blob/v26.x/lib/async_hooks.js
 */
class Scope extends Identity {
  readonly #context = getCurrentOwner().context

  static getOwner(resource: object): Owner {
    return #context in resource ? resource.#context.owner : BACKGROUND
  }
}

/** A full collection that finds no tick alive drops their shape, and V8 then builds every later one the slow way. */
const retainedTicks: object[] = []

/** @param ownScope The heartbeat's. It ends its own segment, so it needs no `after` hook. */
export function startHooks(recorder: Recorder, { flags }: SharedState, ownScope: AsyncResource): Hooks {
  const watchers = new Set<ResourceWatcher>()
  const cachedIds = new Int32Array(CACHE_SIZE).fill(-1)
  const cachedSources = new Uint8Array(CACHE_SIZE)
  /** For each open scope, the owner to return to. */
  const outerScopes: { id: number; owner: Owner; step: number }[] = []
  /** `error` is kept for the next beat: at the stack's limit, a call from `catch` would throw again. */
  const state = { step: 0, hasAfterHook: true, isStartingUp: true, error: undefined as unknown }

  function incrementStep(): void {
    flags[Flag.Step] = state.step = (state.step + 1) & COUNTER_MASK || 1
  }

  function cacheSource(id: number, source: Source): void {
    cachedIds[id & (CACHE_SIZE - 1)] = id
    cachedSources[id & (CACHE_SIZE - 1)] = source
  }

  function onInit(id: number, type: string, _triggerId: number, resource: object): void {
    try {
      if (type === 'TickObject') cacheSource(id, Source.Continuation)
      else if (type === 'Immediate') cacheSource(id, Source.Immediate)
      else if (type === 'Timeout') cacheSource(id, Source.Timer)
      else if (type !== 'HTTPINCOMINGMESSAGE') initResource(id, type, resource)
    } catch (error) {
      state.error = error
    }
  }

  function initResource(id: number, type: string, resource: object): void {
    if (resource instanceof AsyncResource) new Scope(resource)
    for (const watcher of watchers) watcher.created(id, type, resource)
  }

  function onBeforePromise(): void {
    try {
      incrementStep()
      recorder.resume(getCurrentOwner())
    } catch (error) {
      state.error = error
    }
  }

  function onBefore(id: number): void {
    try {
      const index = id & (CACHE_SIZE - 1)
      if (cachedIds[index] === (id | 0)) beginCallback(cachedSources[index] as Source)
      else beginResource(id, executionAsyncResource())
    } catch (error) {
      state.error = error
    }
  }

  function beginCallback(source: Source): void {
    incrementStep()
    if (source === Source.Continuation) recorder.resume(ownerStorage.getStore()?.owner ?? recorder.tickOwner)
    else recorder.beginCallback(getCurrentOwner(), source)
  }

  function beginResource(id: number, resource: object): void {
    if (resource === ownScope) return recorder.resume(SELF)
    if (resource instanceof AsyncResource) return beginScope(id, Scope.getOwner(resource))
    const source = SOURCES.get(resource.constructor?.name) ?? Source.Io
    if (source === Source.Connection || source === Source.Message) return beginConnection(resource, source)
    if (source === Source.Io) for (const watcher of watchers) watcher.calledBack?.(id)
    else cacheSource(id, source)
    beginCallback(source)
  }

  function beginScope(id: number, owner: Owner): void {
    const outer = getCurrentOwner()
    if (owner !== outer) {
      outerScopes.push({ id, owner: outer, step: flags[Flag.Step] })
      setAfterHook(true)
    }
    incrementStep()
    recorder.resume(owner)
  }

  function beginConnection(handle: Handle, source: Source): void {
    incrementStep()
    const [user, opener] = [getConnectionUser(handle), getCurrentOwner()]
    if (user !== undefined) {
      ownerStorage.enterWith(user.context)
      recorder.beginCallback(user, Source.Io)
    } else if (opener.isOpen) {
      // A socket on which nothing was written, such as a child's output, answers no other request.
      const isPrivate = handle.bytesWritten === 0 || handle.constructor.name === 'Process'
      recorder.beginCallback(opener, isPrivate ? Source.Io : source)
    } else {
      if (ownerStorage.getStore() !== undefined) ownerStorage.enterWith(undefined)
      recorder.beginCallback(getExchangeOwner(handle), source)
    }
  }

  function onAfter(id: number): void {
    try {
      const outer = outerScopes.length > 0 && outerScopes.at(-1)?.id === id ? outerScopes.pop() : undefined
      if (outer !== undefined) {
        flags[Flag.Step] = outer.step
        recorder.resume(outer.owner)
      } else if (state.isStartingUp && !(executionAsyncResource() instanceof AsyncResource)) clearStep()
    } catch (error) {
      state.error = error
    }
  }

  function clearStep(): void {
    flags[Flag.Step] = 0
  }

  /** It is needed only to return from another owner's scope, so an app that has none does not pay for it. */
  function setAfterHook(isEnabled: boolean): void {
    if (isEnabled === state.hasAfterHook) return
    state.hasAfterHook = isEnabled
    afterHook[isEnabled ? 'enable' : 'disable']()
  }

  const hook = createHook({ init: onInit, before: onBefore, trackPromises: false }).enable()
  const afterHook = createHook({ after: onAfter, trackPromises: false }).enable()
  // V8's own promise hooks cost a fraction of Node's.
  const stopBeforeHook = promiseHooks.onBefore(onBeforePromise)
  // An await that is older than the hooks gets no `before`. Marking the end of each callback keeps its work from the
  // previous owner. Such awaits are soon used up, so this cost ends after START_UP_STEPS.
  const stopAfterHook = promiseHooks.onAfter(clearStep)
  incrementStep()
  nextTick(() => (retainedTicks[0] ??= executionAsyncResource()))

  return {
    addResourceWatcher(watcher) {
      watchers.add(watcher)
      return { [Symbol.dispose]: () => void watchers.delete(watcher) }
    },
    refresh() {
      // A `vm` timeout skips `after`.
      outerScopes.length = 0
      if (state.error !== undefined && !(state.error instanceof RangeError)) reportFailure(state.error)
      state.error = undefined
      if (!state.isStartingUp || state.step < START_UP_STEPS) return
      state.isStartingUp = false
      stopAfterHook()
      setAfterHook(false)
    },
    [Symbol.dispose]() {
      hook.disable()
      afterHook.disable()
      stopBeforeHook()
      stopAfterHook()
    }
  }
}
