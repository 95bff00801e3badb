// Nothing that our hooks, subscribers and wrappers throw may reach the app. It comes here.

type Listener = (error: unknown, what: string | undefined) => void

let listener: Listener | undefined

export function setFailureListener(next: Listener | undefined): void {
  listener = next
}

/** @param what Names the part that failed, if it is not our own. */
export function reportFailure(error: unknown, what?: string): void {
  try {
    listener?.(error, what)
  } catch {
    // The logger is what failed, so there is nowhere left to say so.
  }
}

/** Runs `work`, and reports what it throws or rejects with. */
export function runSafely<Result>(work: () => Result, what?: string, report = reportFailure): Result | undefined {
  try {
    const result = work()
    ;(result as Partial<PromiseLike<unknown>> | undefined)?.then?.(undefined, (error: unknown) => report(error, what))
    return result
  } catch (error) {
    report(error, what)
    return undefined
  }
}
