import type { MessagePort } from 'node:worker_threads'
import type { ResolvedFrame } from '../instrumentation/stacks/stack-resolver'
import type { Freeze, Sample } from '../model/stall-trace'

export interface CaptureBinary {
  path: string
  isCopy: boolean
  threadName: string
  /** Notified before each capture. */
  requestCell: Int32Array
}

/** From either thread to the watched one. */
export interface WatchdogMessage {
  samples?: Sample[]
  freeze?: Freeze
  frames?: ResolvedFrame[]
}

export interface ThreadData {
  memory: SharedArrayBuffer
  /** To the watched thread. */
  port: MessagePort
  /** From the sampler to the timekeeper. */
  peer: MessagePort
  stopCount: number
  startTime: number
  clockOrigin: number
  /** Absent when the stack-capture library did not load. */
  capture: CaptureBinary | undefined
  entryDirectory: string | undefined
  threadDirectory: string | undefined
  hasSourceMaps: boolean
  /** Whether the watched thread is a worker. */
  isWorker: boolean
}
