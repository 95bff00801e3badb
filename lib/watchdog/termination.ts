// `worker.terminate()`, and the main thread's exit, stop a worker's JavaScript with no event. A stack that the sampler
// has asked for is then never served, and Node waits 5 s for the sampler before the worker can end.
//
// After a timer or an immediate, the loop polls once more, and V8 still runs its own tasks and hooks then. One such task
// settles a `waitAsync`. After an I/O callback it does not, and a request made in the next fraction of a millisecond is
// lost: see SpinEventLoop in https://github.com/nodejs/node/blob/v26.x/src/api/embed_helpers.cc

import { promiseHooks } from 'node:v8'

/**
 * Calls `onPause` on the first turn of the loop after another thread notifies `cell`, even if this thread has been
 * terminated. `onResume` follows at once if it has not. Returns the undo.
 */
export function watchForTermination(cell: Int32Array, onPause: () => void, onResume: () => void): () => void {
  let notified: unknown
  const wait = () => {
    const { value } = Atomics.waitAsync(cell, 0, 0)
    notified = value
    if (typeof value !== 'string') void value.then(resume)
  }
  const resume = () => {
    if (notified === undefined) return
    onResume()
    wait()
  }
  const stopHook = promiseHooks.onSettled((promise) => {
    if (promise === notified) onPause()
  })
  wait()
  return () => {
    notified = undefined
    stopHook()
    Atomics.notify(cell, 0)
  }
}
