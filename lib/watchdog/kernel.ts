// What Linux reports about the process. Elsewhere these files are missing, and each function gives its neutral answer.

import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs'
import { KernelFile } from '../instrumentation/kernel-file'

/** The numbers of the `write` and `writev` system calls. */
const WRITE_CALLS: Partial<Record<NodeJS.Architecture, number[]>> = { x64: [1, 20], arm64: [64, 66] }
/** Other threads may start between our check and the capture. */
const SPARE_THREAD_COUNT = 8
const TCP_LISTEN = '0A'

function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read()
  } catch {
    return undefined
  }
}

const readText = (path: string) => attempt(() => readFileSync(path, 'latin1'))

/** The directories of the process's cgroup and its ancestors, whose limits all apply. */
function listCgroupDirectories(controller: string): string[] {
  const cgroups = readText('/proc/self/cgroup') ?? ''
  const version1 = new RegExp(`^\\d+:[^:]*\\b${controller}\\b[^:]*:(.*)$`, 'm').exec(cgroups)?.[1]
  const root = version1 === undefined ? '/sys/fs/cgroup' : `/sys/fs/cgroup/${controller}`
  const names = (version1 ?? /^0::(.*)$/m.exec(cgroups)?.[1] ?? '').split('/').filter(Boolean)
  return [root, ...names.map((_name, index) => [root, ...names.slice(0, index + 1)].join('/'))]
}

/**
 * Returns a function that says whether a CPU quota has stopped the process since its last call. An ancestor that a
 * container cannot see shows only in `cpu.stat.local`. https://docs.kernel.org/admin-guide/cgroup-v2.html
 */
export function watchThrottling(directories = listCgroupDirectories('cpu')): () => boolean {
  const files = directories.flatMap((path) =>
    ['stat', 'stat.local'].map((name) => new KernelFile(`${path}/cpu.${name}`))
  )
  const readCounters = () => files.map((file) => /^throttled_\w+ \d+/m.exec(file.read())?.[0]).join()
  let counters = readCounters()
  return () => {
    const previous = counters
    counters = readCounters()
    return counters !== previous
  }
}

function countUserThreads(uid: number): number {
  const ids = attempt(() => readdirSync('/proc'))?.filter((name) => /^\d+$/.test(name)) ?? []
  // A process's task directory has two links, and one more for each thread.
  const tasks = ids.map((id) => attempt(() => statSync(`/proc/${id}/task`)))
  return tasks.reduce((count, stats) => count + (stats?.uid === uid ? stats.nlink - 2 : 0), 0)
}

/** Returns a function that says whether the limits of the cgroups and of the user leave room for another thread. */
export function watchThreadLimits(directories = listCgroupDirectories('pids')): () => boolean {
  const cgroups = directories.map((path) => ['max', 'current'].map((name) => new KernelFile(`${path}/pids.${name}`)))
  const uid = process.getuid?.() ?? 0
  // RLIMIT_NPROC does not apply to root.
  const [limits, loadAverage] = ['self/limits', 'loadavg'].map(
    (name) => new KernelFile(uid ? `/proc/${name}` : undefined)
  )
  // "max", "unlimited" and a missing file all parse as NaN.
  const isFull = (count: number, limit = '') => count + SPARE_THREAD_COUNT > Number.parseInt(limit, 10)
  return () => {
    if (cgroups.some(([max, current]) => isFull(Number(current?.read()), max?.read()))) return false
    const limit = /^Max processes +(\w+)/m.exec(limits?.read() ?? '')?.[1]
    const systemThreadCount = Number(/\/(\d+)/.exec(loadAverage?.read() ?? '')?.[1])
    return !isFull(systemThreadCount, limit) || !isFull(countUserThreads(uid), limit)
  }
}

/** No stack can be taken while a thread waits in a write, but Linux says which system call it is in. */
export function isWritingToStdio(threadDirectory: string | undefined): boolean {
  const [call = NaN, fd = NaN] = readText(`${threadDirectory}/syscall`)?.split(' ').map(Number) ?? []
  if (!WRITE_CALLS[process.arch]?.includes(call)) return false
  // libuv writes to a terminal through a descriptor of its own.
  const [target, ...stdio] = [fd, 1, 2].map((each) => attempt(() => readlinkSync(`/proc/self/fd/${each}`)))
  return target !== undefined && stdio.includes(target)
}

/** Whether a TCP port has, or has just had, a client. True where that is unknown. */
export function mayHaveClient(port: number): boolean {
  const tables = ['tcp', 'tcp6'].flatMap((name) => readText(`/proc/self/net/${name}`) ?? [])
  const suffix = `:${port.toString(16).toUpperCase().padStart(4, '0')}`
  const isConnection = ([, local, remote, state]: string[]) =>
    state !== TCP_LISTEN && [local, remote].some((address) => address?.endsWith(suffix))
  return (
    tables.length === 0 || tables.some((table) => table.split('\n').some((row) => isConnection(row.trim().split(' '))))
  )
}
