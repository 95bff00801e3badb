import { now, setTimeout } from '../instrumentation/clock'

const POLL_INTERVAL_MS = 5

/** Resolves when `isDone` returns true or `timeoutMs` has elapsed. It never rejects on a timeout. */
export async function pollUntil(isDone: () => boolean, timeoutMs: number): Promise<void> {
  for (const deadline = now() + timeoutMs; !isDone() && now() < deadline;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS))
  }
}
