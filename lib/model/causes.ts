interface CauseDefinition {
  /** The app causes a block, and the host causes a pause. */
  kind: 'block' | 'pause'
  /** The phrase for it in a message. */
  description: string
  /** The default, for evidence that shows only the cause. */
  advice: string
}

export const CAUSES = {
  cpu: {
    kind: 'block',
    description: 'CPU work',
    advice: 'Record a CPU profile to locate this work.'
  },
  'sync-io': {
    kind: 'block',
    description: 'synchronous I/O',
    advice: 'Use the asynchronous equivalent of this call.'
  },
  'sync-wait': {
    kind: 'block',
    description: 'a synchronous wait',
    advice: 'Use Atomics.waitAsync(), a timer or an asynchronous driver, or wait in a worker thread.'
  },
  'module-load': {
    kind: 'block',
    description: 'module loading',
    advice: 'Load this module at start-up, not on first use.'
  },
  microtasks: {
    kind: 'block',
    description: 'a chain of promises or ticks',
    advice:
      'Awaiting a settled promise does not yield to the event loop. Add await setImmediate() every few milliseconds.'
  },
  burst: {
    kind: 'block',
    description: 'a burst of short callbacks',
    advice: 'Compute their common work once and share the result, or resume them in batches with setImmediate().'
  },
  gc: {
    kind: 'block',
    description: 'garbage collection',
    advice: 'Allocate fewer short-lived objects, or raise --max-semi-space-size.'
  },
  suspended: {
    kind: 'pause',
    description: 'the process was suspended',
    advice: 'The cause is outside the app. Check for SIGSTOP, a frozen container or a suspended host.'
  },
  'cpu-starved': {
    kind: 'pause',
    description: 'the process was starved of CPU',
    advice: "Raise the process's CPU limit, or reduce the other load on the host."
  }
} as const satisfies Record<string, CauseDefinition>

export type Cause = keyof typeof CAUSES
type CauseOfKind<Kind> = { [Name in Cause]: (typeof CAUSES)[Name]['kind'] extends Kind ? Name : never }[Cause]
export type BlockCause = CauseOfKind<'block'>
export type PauseCause = CauseOfKind<'pause'>
