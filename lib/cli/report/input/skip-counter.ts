import { pluralize } from '../../../model/format'
import { getInputName } from './bytes'
import type { SkippedItem } from './parsed-item'

/** The order is that of the best explanation for a log in which nothing could be read. */
const NOUNS: Record<SkippedItem['type'], [one: string, many?: string]> = {
  newer: ['newer record'],
  emptied: ['journal entry with no message', 'journal entries with no message'],
  reformatted: ['reformatted record'],
  flattened: ['flattened line'],
  damaged: ['damaged record'],
  oversized: ['oversized line']
}

const TYPES = Object.keys(NOUNS) as SkippedItem['type'][]

/** Counts what could not be read, and remembers the first of each type. */
export class SkipCounter {
  readonly #byType = new Map<SkippedItem['type'], { count: number; first: string }>()

  add({ type, reason }: SkippedItem, path: string, lineNumber: number): void {
    const skips = this.#byType.get(type) ?? {
      count: 0,
      first: `line ${lineNumber} of ${getInputName(path)}: ${reason}`
    }
    skips.count++
    this.#byType.set(type, skips)
  }

  /** An oversized line is no sign of a finding. */
  get unreadableFindingsMessage(): string | undefined {
    return this.#formatMessages('oversized')[0]
  }

  /** Beside records that were read, flattened fields are copies of them. */
  get warnings(): string[] {
    return this.#formatMessages('flattened')
  }

  #formatMessages(except: SkippedItem['type']): string[] {
    return TYPES.flatMap((type) => {
      const skips = this.#byType.get(type)
      if (!skips || type === except) return []
      return `Skipped ${pluralize(skips.count, ...NOUNS[type])}${skips.count > 1 ? ', the first' : ''} at ${skips.first}.`
    })
  }
}
