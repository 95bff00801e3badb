import fs from 'node:fs'
import type { ThreadTime } from '../../model/thread-time'
import { KernelFile } from '../kernel-file'

// Taken at load, so that an app's stubs neither see nor answer our calls.
const { readlinkSync } = fs
const readProcessUsage = process.cpuUsage.bind(process)
const readThreadUsage = process.threadCpuUsage.bind(process)

/** This thread's directory under /proc, by a path that other threads can open. */
export function getThreadDirectory(): string | undefined {
  try {
    return `/proc/${readlinkSync('/proc/thread-self')}`
  } catch {
    return undefined
  }
}

const toMs = ({ user, system }: NodeJS.CpuUsage) => (user + system) / 1000

/** Reads Linux's scheduler statistics of a thread, and CPU time alone on other systems. */
export class ThreadClock implements Disposable {
  readonly file: KernelFile
  readonly hasSchedulerStats: boolean
  readonly #isOwnThread: boolean
  readonly #readsOtherThreads: boolean

  constructor(threadDirectory: string | undefined, isOwnThread: boolean, { readsOtherThreads = false } = {}) {
    this.file = new KernelFile(threadDirectory && `${threadDirectory}/schedstat`)
    // Sandboxed kernels offer the file, but fill it with zeros.
    this.hasSchedulerStats = /[1-9]/.test(this.file.read())
    this.#isOwnThread = isOwnThread
    this.#readsOtherThreads = readsOtherThreads
  }

  read(): ThreadTime {
    if (!this.hasSchedulerStats) {
      // For another thread, the process's time is an upper bound.
      const cpuMs = toMs(this.#isOwnThread ? readThreadUsage() : readProcessUsage())
      return { cpuMs, runQueueMs: 0, slices: 0, otherThreadsMs: 0 }
    }
    const [cpuNs = 0, runQueueNs = 0, slices = 0] = this.file.read().split(' ').map(Number)
    const cpuMs = cpuNs / 1e6
    const otherThreadsMs = this.#readsOtherThreads ? toMs(readProcessUsage()) - cpuMs : 0
    return { cpuMs, runQueueMs: runQueueNs / 1e6, slices, otherThreadsMs }
  }

  [Symbol.dispose](): void {
    this.file[Symbol.dispose]()
  }
}
