// The one file that knows the stack-capture library.
//
// Each loaded binary has one registry of threads. The first registration of a thread wins, and a capture waits for every
// registered thread, however idle. So each watched thread loads a copy of the binary that nobody else uses.

import { copyFileSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import type { Frame } from '../model/finding'
import { ANONYMOUS, toPath } from '../model/frames'
import type { CaptureBinary } from './protocol'

export const CAPTURE_LIBRARY = '@sentry/node-native-stacktrace'
/** Sentry's block integration, which would lose its user and tags if we registered its thread first. */
const OTHER_USER = '@sentry/node-native'

interface Addon {
  registerThread(name: string): void
  captureStackTrace(): Record<
    string,
    { frames: { function: string; filename: string; lineno: number; colno: number }[] }
  >
}

function loadAddon(path: string): Addon {
  const module = { exports: {} }
  process.dlopen(module, path)
  return module.exports as Addon
}

/** The library picks the binary for this platform. */
function findBinary(require: NodeJS.Require): string {
  require(CAPTURE_LIBRARY)
  const binary = require.cache[require.resolve(CAPTURE_LIBRARY)]?.children.find(({ id }) => id.endsWith('.node'))
  if (binary === undefined) throw new Error('its binary was not found')
  return binary.id
}

function isInstalled(name: string): boolean {
  try {
    return Boolean(createRequire(process.argv[1] ?? join(process.cwd(), 'index.js')).resolve(name))
  } catch {
    return false
  }
}

/** The same path each time, so that the system finds the copy already loaded. */
let copyDirectory: string | undefined

function copyBinary(binary: string): string {
  if (process.platform === 'win32') throw new Error('Windows cannot delete a loaded copy')
  if (copyDirectory === undefined) copyDirectory = mkdtempSync(join(tmpdir(), 'loopwatch-'))
  else mkdirSync(copyDirectory, { mode: 0o700 })
  const path = join(copyDirectory, 'stack-trace.node')
  copyFileSync(binary, path)
  return path
}

export function deleteCopy({ path, isCopy }: CaptureBinary): void {
  try {
    if (isCopy) rmSync(dirname(path), { recursive: true, force: true })
  } catch {
    // It is only a temporary file.
  }
}

/** Lets the sampler take this thread's stack. */
export function registerThread(directory: string, threadName: string): CaptureBinary {
  // Not a plain `require`, which a bundler would follow into the native binaries.
  const original = findBinary(createRequire(join(directory, 'index.js')))
  const requestCell = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT))
  let copy: CaptureBinary | undefined
  try {
    copy = { path: copyBinary(original), isCopy: true, threadName, requestCell }
    loadAddon(copy.path).registerThread(threadName)
    return copy
  } catch {
    if (copy !== undefined) deleteCopy(copy)
    if (isInstalled(OTHER_USER))
      throw Object.assign(new Error(`${OTHER_USER} uses the same binary`), {
        remedy: 'Set TMPDIR to a directory that can be written to and is not mounted noexec'
      })
    loadAddon(original).registerThread(threadName)
    return { path: original, isCopy: false, threadName, requestCell }
  }
}

/** The returned function blocks until the thread next runs JavaScript, for at most 5 s, and then gives no frames. */
export function createStackCapturer(binary: CaptureBinary): () => Frame[] {
  const addon = loadAddon(binary.path)
  deleteCopy(binary)
  return () => {
    Atomics.notify(binary.requestCell, 0)
    return (addon.captureStackTrace()[binary.threadName]?.frames ?? []).map((frame) => ({
      function:
        frame.function === '?' ? ANONYMOUS : frame.function === '[constructor]' ? 'constructor' : frame.function,
      file: toPath(frame.filename),
      line: frame.lineno,
      column: frame.colno
    }))
  }
}
