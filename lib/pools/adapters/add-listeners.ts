import type { OnFailure, Undo } from '../adapter'

type Listener = (...args: never[]) => void

export interface Emitter {
  on(event: string, listener: Listener): unknown
  removeListener(event: string, listener: Listener): unknown
}

/** Yields the undo of each listener. An error in a listener goes to `onFailure`, not to the emitter. */
export function* addListeners(
  emitter: Emitter,
  listeners: Record<string, Listener>,
  onFailure: OnFailure
): Iterable<Undo> {
  for (const [event, listener] of Object.entries(listeners)) {
    const safeListener: Listener = (...args) => {
      try {
        listener(...args)
      } catch (error) {
        onFailure(error)
      }
    }
    emitter.on(event, safeListener)
    yield () => emitter.removeListener(event, safeListener)
  }
}
