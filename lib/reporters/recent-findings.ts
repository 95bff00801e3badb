import type { Finding } from '../model/finding'
import type { RecentFinding } from '../model/snapshot'
import type { Reporter } from './reporter'

const MAX_FINDINGS = 10

/** The latest findings, for `snapshot()`. */
export class RecentFindings implements Reporter {
  /** Oldest first. */
  readonly #findings: Finding[] = []

  finding(finding: Finding): void {
    // A `sync-io` finding replaces its predecessor, or one hot call site would evict all other findings.
    const duplicateIndex =
      finding.kind === 'sync-io' ? this.#findings.findIndex((other) => other.fingerprint === finding.fingerprint) : -1
    if (duplicateIndex >= 0) this.#findings.copyWithin(duplicateIndex, duplicateIndex + 1).pop()
    if (this.#findings.push(finding) > MAX_FINDINGS) this.#findings.shift()
  }

  /** Newest first, without stacks. */
  list(): RecentFinding[] {
    return this.#findings.map(({ stack: _stack, hotspots: _hotspots, ...summary }) => summary).reverse()
  }
}
