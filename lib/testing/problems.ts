import type { Finding } from '../model/finding'
import { formatWork } from '../model/format'
import type { WeightedStack } from '../model/stall-trace'
import type { Test } from './test-registry'

/** A finding of a request or job that the guard checks. */
export interface Violation {
  finding: Finding
  /** The work may have inherited the async context of an unrelated request or job. */
  isUncertain?: boolean
  /** Present for a block. */
  samples?: WeightedStack[]
}

/** All findings of one kind at one line of one route, operation or job. */
export interface Problem extends Omit<Violation, 'samples'> {
  work: string
  count: number
  /** The duration of the baseline entry that this block exceeds. */
  grownFromMs?: number
  tests: Set<Test>
}

export const MAX_PROBLEMS = 10_000

export const compareText = (a: string, b: string): number => Number(a > b) - Number(a < b)

function getProblemKey({ work, finding: { kind, call, origin, library, stack, pool } }: Problem): string {
  const frame = origin ?? (kind === 'sync-io' ? stack?.find(({ file }) => !file.startsWith('node:')) : undefined)
  const location = frame === undefined ? library?.package : [frame.file, frame.line]
  return JSON.stringify([work, kind, kind === 'sync-io' && call, location, pool?.name])
}

/** Keeps the finding with the longer duration. */
function mergeProblem(byKey: Map<string, Problem>, added: Problem): void {
  const key = getProblemKey(added)
  const existing = byKey.get(key) ?? { ...added, count: 0, tests: new Set<Test>() }
  for (const test of added.tests) existing.tests.add(test)
  const longer = added.finding.durationMs > existing.finding.durationMs ? added : existing
  byKey.set(key, { ...longer, count: existing.count + added.count, tests: existing.tests })
}

export class Problems {
  /** The number of findings dropped after `MAX_PROBLEMS` was reached. */
  overflowCount = 0
  readonly #byTest = new Map<Test | undefined, Map<string, Problem>>()
  #size = 0

  get isEmpty(): boolean {
    return this.#size + this.overflowCount === 0
  }

  add(violation: Pick<Problem, 'finding' | 'isUncertain' | 'grownFromMs'>, test?: Test): void {
    const { request, operation } = violation.finding
    const problem = {
      ...violation,
      work: formatWork({ ...request, operation }),
      count: 1,
      tests: new Set(test && [test])
    }
    const byKey = this.#byTest.get(test) ?? new Map<string, Problem>()
    const isNew = !byKey.has(getProblemKey(problem))
    if (isNew && this.#size >= MAX_PROBLEMS) {
      this.overflowCount++
      return
    }
    if (isNew) this.#size++
    mergeProblem(byKey, problem)
    this.#byTest.set(test, byKey)
  }

  /** Removes and returns the problems of `selectedTest`, or of all tests. */
  take(selectedTest?: Test): Problems {
    const taken = new Problems()
    for (const test of selectedTest === undefined ? this.#byTest.keys() : [selectedTest]) {
      const byKey = this.#byTest.get(test) ?? new Map<string, Problem>()
      this.#byTest.delete(test)
      this.#size -= byKey.size
      taken.#byTest.set(test, byKey)
      taken.#size += byKey.size
    }
    if (selectedTest === undefined) [taken.overflowCount, this.overflowCount] = [this.overflowCount, 0]
    return taken
  }

  /** Sorted by route, file and line. */
  toSortedArray(): Problem[] {
    const all = new Map<string, Problem>()
    for (const byKey of this.#byTest.values()) for (const problem of byKey.values()) mergeProblem(all, problem)
    return [...all.values()].sort(
      ({ work, finding: { origin } }, { work: otherWork, finding: { origin: other } }) =>
        compareText(work, otherWork) ||
        compareText(origin?.file ?? '', other?.file ?? '') ||
        (origin?.line ?? 0) - (other?.line ?? 0)
    )
  }

  getFindings(): Finding[] {
    return this.toSortedArray().map(({ finding }) => finding)
  }
}
