import type { AttributedRequest, WorkName } from './finding'

/** What stalls of the event loop cost one request. */
export interface Delay {
  ms: number
  /** `ms` is the whole length of the stalls. The request waited for less if it arrived, or was ready, partway through. */
  upperBound: true
  /** Whose work the longest of them was. Empty when it was no one request's or job's. */
  behind: WorkName & Partial<Pick<AttributedRequest, 'id' | 'traceId' | 'spanId' | 'uncertain'>>
}
