import type { JobKind } from '../model/finding'

/** libuv's limit for `UV_THREADPOOL_SIZE`. */
const MAX_POOL_SIZE = 1024

/** libuv runs DNS lookups on at most half of its threads. */
export const getLookupLimit = (poolSize: number): number => Math.ceil(poolSize / 2)

/**
 * libuv starts jobs in submission order, so the oldest pending jobs are running and the rest are queued.
 * @param pendingJobs Oldest first.
 */
export function getRunningJobs<Job extends { kind: JobKind }>(pendingJobs: Job[], poolSize: number): Job[] {
  let freeLookupCount = getLookupLimit(poolSize)
  return pendingJobs
    .values()
    .filter(({ kind }) => kind !== 'dns' || freeLookupCount-- > 0)
    .take(poolSize)
    .toArray()
}

/** @param kind The jobs that used most of the thread time. Undefined if untracked jobs did. */
export function getThreadPoolAdvice(kind: JobKind | undefined, poolSize: number, coreCount: number): string {
  const formatSetting = (size: number) => `start Node with UV_THREADPOOL_SIZE=${Math.min(size, MAX_POOL_SIZE)}`
  const threads = `${poolSize} ${poolSize === 1 ? 'thread' : 'threads'}`
  const cores = `${coreCount} ${coreCount === 1 ? 'core' : 'cores'}`
  if (kind === undefined)
    return `Untracked jobs occupy the pool (${threads}), which the whole process shares. Check worker threads, addons and file system calls that do not return.`
  if (kind === 'dns')
    return `DNS lookups are limited to ${getLookupLimit(poolSize)} of ${threads}. Reuse connections, cache lookups, use dns.resolve(), or ${formatSetting(poolSize * 4)}.`
  if (kind === 'fs')
    return `File system jobs occupy the pool (${threads}) and are I/O-bound. Limit their concurrency, or ${formatSetting(poolSize * 4)}.`
  const capacityAdvice =
    coreCount > poolSize
      ? `The pool has ${threads} for ${cores}: ${formatSetting(coreCount)}, and limit concurrent ${kind} jobs to ${coreCount - 1}.`
      : `The pool has ${threads} for ${cores}, so more threads add no throughput: limit concurrent ${kind} jobs to ${Math.max(poolSize - 1, 1)}, or add cores.`
  return kind === 'zlib'
    ? `Lower the compression level (Brotli defaults to its slowest, BROTLI_PARAM_QUALITY 11), and cache or precompress repeated content. ${capacityAdvice}`
    : capacityAdvice
}
