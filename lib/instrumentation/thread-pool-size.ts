// libuv reads UV_THREADPOOL_SIZE once, at the first job. A value that the app sets later has no effect.

import { readdirSync, readFileSync } from 'node:fs'

const DEFAULT_SIZE = 4
const MAX_SIZE = 1024

/** Parses `setting` as libuv parses `UV_THREADPOOL_SIZE`. */
export function parsePoolSize(setting: string | undefined): number {
  if (setting === undefined) return DEFAULT_SIZE
  const size = Number.parseInt(setting, 10) || 1
  return size < 0 ? MAX_SIZE : Math.min(size, MAX_SIZE)
}

/** Counts the pool's threads if the setting has changed since the process started. */
export function readPoolSize(): number {
  const size = parsePoolSize(process.env.UV_THREADPOOL_SIZE)
  try {
    const environment = readFileSync('/proc/self/environ', 'latin1')
    if (parsePoolSize(/(?:^|\0)UV_THREADPOOL_SIZE=([^\0]*)/.exec(environment)?.[1]) === size) return size
    const names = readdirSync('/proc/self/task').map((id) => readFileSync(`/proc/self/task/${id}/comm`, 'latin1'))
    return names.filter((name) => name === 'libuv-worker\n').length || size
  } catch {
    // Only Linux has /proc.
    return size
  }
}
