// The functions of `fs` and `child_process` that block the thread.

import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import fs from 'node:fs'
import { getApiCall } from '../../model/api-calls'
import { isNodeFrame } from '../../model/frames'
import { captureStack } from '../stacks/stack'

export interface SyncApi {
  target: object
  name: string
  kind: 'io' | 'wait'
  /** The name to report when the stack does not name the API. */
  call: string
  /** The function is below the public API, which only the stack can name. */
  isBinding?: boolean
  /** For a function that also serves the async API: whether `argument` marks an async call. */
  isAsync?: (argument: unknown) => boolean
}

const FS_BINDINGS = (
  'access chmod chown close copyFile cpSyncCheckPaths cpSyncCopyDir cpSyncOverrideFile existsSync fchmod fchown ' +
  'fdatasync fstat fsync ftruncate futimes lchown link lstat lutimes mkdir mkdtemp mkstemp open read readBuffers ' +
  'readFileUtf8 readdir readdirRecursive readlink realpath rename rmSync rmdir stat statfs symlink unlink utimes ' +
  'writeBuffer writeBuffers writeFileUtf8 writeString'
).split(' ')

/** Enough to reach the public API from a permission check. */
const AUDIT_FRAME_LIMIT = 12

const createApi = (target: object, name: string, call = `fs.${name}`): SyncApi => ({ target, name, kind: 'io', call })

const getDirectoryApis = () =>
  ['readSync', 'closeSync'].map((name) => createApi(fs.Dir.prototype, name, 'fs.opendirSync'))

/** A wrapped binding also intercepts calls through functions that were imported before the plugin started. */
function getBindingApis(): SyncApi[] {
  const noDeprecation = Object.getOwnPropertyDescriptor(process, 'noDeprecation')
  try {
    // Suppress DEP0111 under `--pending-deprecation`: the app did not make this call.
    Reflect.set(process, 'noDeprecation', true)
    const { binding } = process as unknown as { binding(this: void, name: string): { FSReqCallback: Function } }
    const fsBinding = binding('fs')
    const isAsync = (argument: unknown) => typeof argument === 'symbol' || argument instanceof fsBinding.FSReqCallback
    return [
      { ...createApi(binding('spawn_sync'), 'spawn', 'child_process.spawnSync'), isBinding: true },
      ...FS_BINDINGS.map((name) => ({ ...createApi(fsBinding, name), isBinding: true, isAsync })),
      // `process.binding` does not expose the bindings of these.
      createApi(fs, 'openAsBlobSync'),
      createApi(fs, 'opendirSync')
    ]
  } finally {
    if (noDeprecation === undefined) Reflect.deleteProperty(process, 'noDeprecation')
    else Reflect.defineProperty(process, 'noDeprecation', noDeprecation)
  }
}

const getPublicApis = (): SyncApi[] => [
  // First, because the wrapper of `realpathSync` copies this property.
  createApi(fs.realpathSync, 'native', 'fs.realpathSync.native'),
  ...['fs', 'child_process'].flatMap((moduleName) => {
    const target = process.getBuiltinModule(moduleName) as object
    const names = Object.keys(target).filter((name) => name.endsWith('Sync'))
    return names.map((name) => createApi(target, name, `${moduleName}.${name}`))
  })
]

/** Whether a permission check is outside any sync API. A subscriber's first argument is the check's `message`. */
function isAsyncCheck(message: unknown): boolean {
  if (typeof message !== 'object') return false
  const stack = captureStack(isAsyncCheck, AUDIT_FRAME_LIMIT)
  return !getApiCall(stack.slice(stack.findIndex(isNodeFrame)))?.endsWith('Sync')
}

/**
 * Node publishes each access that lacks a permission from inside the call, which reveals calls that bypass the public
 * wrappers, though not their duration. Patching `subscriber` subscribes the wrapper, and the undo unsubscribes it.
 */
function createAuditApi(scope: string): SyncApi {
  const channelName = `node:permission-model:${scope}`
  const original = () => {}
  let subscriber = original
  const target = {
    get subscriber() {
      return subscriber
    },
    set subscriber(replacement) {
      unsubscribe(channelName, subscriber)
      subscriber = replacement
      if (subscriber !== original) subscribe(channelName, subscriber)
    }
  }
  return { ...createApi(target, 'subscriber', channelName), isAsync: isAsyncCheck }
}

/** `process.binding` is deprecated. It throws under `--permission` and `--permission-audit`, which both define `process.permission`. */
const canUseBindings = () => typeof Reflect.get(process, 'binding') === 'function' && !('permission' in process)

export const getIoApis = (): SyncApi[] => [
  ...(canUseBindings() ? getBindingApis() : [...getPublicApis(), ...['fs', 'child'].map(createAuditApi)]),
  ...getDirectoryApis()
]
