// Writes pino's JSON lines to stderr without blocking. A blocking write would stall the loop, or prevent a watchdog
// thread, and therefore the process, from exiting.

import fs from 'node:fs'
import os from 'node:os'
import { getEpochTime } from '../instrumentation/clock'
import { runSafely } from '../instrumentation/failure'
import type { Level, Logger } from './log-line'

// Captured at load, so that an app's stubs do not intercept these calls.
const { closeSync, constants, fstatSync, openSync, readFileSync, writeSync } = fs
const { hostname } = os

const STDERR = 2
const LEVELS: Record<Level, number> = { info: 30, warn: 40, error: 50 }

/** The remainder of a partial write. It is written before the next line, so that lines never interleave. */
let pendingBytes = Buffer.alloc(0)
let droppedCount = 0

/** A new open file description has its own flags, so `O_NONBLOCK` does not affect the app's writes. */
function reopenStderr(): number | undefined {
  try {
    return openSync(`/proc/self/fd/${STDERR}`, constants.O_WRONLY | constants.O_NONBLOCK | constants.O_NOCTTY)
  } catch {
    // stderr is a socket or another user's pipe, or there is no /proc.
    return undefined
  }
}

/** Node makes stderr non-blocking when the main thread first reads `process.stderr`. In a worker it has no handle. */
const getStderrHandle = () => (process.stderr as { _handle?: { setBlocking?(isBlocking: boolean): void } })._handle

/** stderr becomes blocking again when a child process inherits it, or a library calls `setBlocking`. */
function isBlocking(): boolean {
  try {
    const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${STDERR}`, 'utf8'))?.[1] ?? ''
    return (Number.parseInt(flags, 8) & constants.O_NONBLOCK) === 0
  } catch {
    return false
  }
}

function writeToSharedDescriptor(bytes: Buffer): number {
  const handle = getStderrHandle()
  if (!isBlocking()) return writeSync(STDERR, bytes)
  handle?.setBlocking?.(false)
  try {
    return writeSync(STDERR, bytes)
  } finally {
    handle?.setBlocking?.(true)
  }
}

/** Returns the number of bytes written. */
function writeNonBlocking(bytes: Buffer): number {
  let fd: number | undefined
  try {
    // Without `bigint` the result stays in an array that `realpathSync` reads, which would then stop following links.
    if (fstatSync(STDERR, { bigint: true }).isFile()) return writeSync(STDERR, bytes)
    fd = reopenStderr()
    return fd === undefined ? writeToSharedDescriptor(bytes) : writeSync(fd, bytes)
  } catch {
    return 0
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

/** Makes stderr non-blocking if it cannot be reopened. Call it on the main thread before a watchdog thread writes. */
export function prepareStderr(): void {
  const fd = reopenStderr()
  if (fd !== undefined) closeSync(fd)
  else runSafely(getStderrHandle)
}

const serializeError = (_key: string, value: unknown) =>
  value instanceof Error ? { type: value.name, message: value.message, stack: value.stack } : value

const createWriter = (level: Level) => (fields: object, msg: string) => {
  if (pendingBytes.length > 0) pendingBytes = pendingBytes.subarray(writeNonBlocking(pendingBytes))
  const header = { level: LEVELS[level], time: getEpochTime(), pid: process.pid, hostname: hostname() }
  const record = { ...header, ...fields, ...(droppedCount > 0 && { loopwatchDropped: droppedCount }), msg }
  const line = Buffer.from(`${JSON.stringify(record, serializeError)}\n`)
  const writtenCount = pendingBytes.length > 0 ? 0 : writeNonBlocking(line)
  droppedCount = writtenCount === 0 ? droppedCount + 1 : 0
  if (writtenCount > 0) pendingBytes = line.subarray(writtenCount)
}

/** Unbuffered, so that a line survives a subsequent kill. `loopwatchDropped` counts the lines dropped before this one. */
export const stderrLogger: Logger = {
  info: createWriter('info'),
  warn: createWriter('warn'),
  error: createWriter('error')
}
