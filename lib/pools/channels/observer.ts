import { channel } from 'node:diagnostics_channel'
import type { Owner } from '../../instrumentation/context/owner'
import type { Finding } from '../../model/finding'
import type { OnFailure, PoolReading, Undo } from '../adapter'
import type { PoolSettings } from '../pool-state'
import type { PoolTracker } from '../pool-tracker'
import type { UnblockedClock } from '../unblocked-clock'

export interface ObserverContext {
  /** Those of the automatic pool. */
  settings: PoolSettings
  clock: UnblockedClock
  getCurrentOwner(): Owner
  emit(finding: Finding): void
  /** The subscription ends with the last app. An error in `listener` does not reach the application. */
  subscribe<Message>(name: string, listener: (message: Message) => void): void
  /** Runs `undo` when the last app closes. */
  defer(undo: Undo): void
  /** The tracker of the pool that was passed to `watchPool()` with this `channelKey`. */
  findExplicitTracker(channelKey: object | string): PoolTracker | undefined
  /** One tracker for all other pools of the library. Each is a partition, so names and memory are bounded. */
  getAutomaticTracker(): PoolTracker
}

/** Translates the diagnostics events of one library into checkouts. */
export interface ChannelObserver {
  /** Totals for the automatic pool. */
  getCounts?(): PoolReading
  /** Polls the state that the library changes without an event. It runs before the trackers report. */
  beat?(): void
  /** Runs once a second. */
  tick?(): void
}

/** Node rethrows the error of a subscriber as an uncaught exception. */
export function subscribeSafely<Message>(
  name: string,
  listener: (message: Message) => void,
  onFailure: OnFailure
): Undo {
  const target = channel(name)
  const subscriber = (message: unknown) => {
    try {
      listener(message as Message)
    } catch (error) {
      onFailure(error)
    }
  }
  target.subscribe(subscriber)
  return () => target.unsubscribe(subscriber)
}
