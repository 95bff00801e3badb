import { LoopwatchError } from './errors'

export interface CallFrame {
  functionName: string
  scriptId: string | number
  url: string
  /** Zero-based, as is `columnNumber`. -1 for native code. */
  lineNumber: number
  columnNumber: number
}

export interface ProfileNode {
  id: number
  callFrame: CallFrame
  hitCount: number
  children?: number[]
}

/** The content of a .cpuprofile file. Times are in microseconds, and the first node is the root. */
export interface CpuProfile {
  nodes: ProfileNode[]
  startTime: number
  endTime: number
  samples: number[]
  timeDeltas: number[]
}

export interface ProfileOptions {
  /** From 10 to 60000. Default: 10000. */
  durationMs?: number
}

export const MIN_PROFILE_MS = 10
export const MAX_PROFILE_MS = 60_000
export const DEFAULT_PROFILE_MS = 10_000

export const createCallFrame = (functionName: string): CallFrame => ({
  functionName,
  scriptId: '0',
  url: '',
  lineNumber: -1,
  columnNumber: -1
})

export const createEmptyProfile = (): CpuProfile => ({
  nodes: [{ id: 1, callFrame: createCallFrame('(root)'), hitCount: 0 }],
  startTime: 0,
  endTime: 0,
  samples: [],
  timeDeltas: []
})

export const isProfileDuration = (ms: unknown): ms is number =>
  typeof ms === 'number' && ms >= MIN_PROFILE_MS && ms <= MAX_PROFILE_MS

/** Validates the argument of `captureProfile`. */
export function getProfileDurationMs(options: unknown = {}): number {
  if (typeof options === 'object' && options !== null) {
    const { durationMs = DEFAULT_PROFILE_MS, ...unknownOptions } = options as ProfileOptions
    if (isProfileDuration(durationMs) && Object.keys(unknownOptions).length === 0) return durationMs
  }
  const expected = `{ durationMs }, with a number from ${MIN_PROFILE_MS} to ${MAX_PROFILE_MS}`
  throw new LoopwatchError('LOOPWATCH_ERR_INVALID_ARGUMENT', 'first', 'captureProfile', expected)
}
