// The shared memory in which the watched thread and the watchdog threads exchange their state.

// Constant enums compile to plain numbers, which matters in a hook that runs for every callback.
export const enum Flag {
  /** 1 while the loop is idle. Both watchdog threads sleep on it. */
  Parked,
  StopCount,
  BeatCount,
  /** Odd while the watched thread rewrites the fields of the owner. */
  Sequence,
  /** 0 unless a request or job has the loop. */
  OwnerId,
  Stage,
  Source,
  /** The sequence number of the running callback, or 0 if none is known to run. */
  Step,
  /** The step in which the sync call that `call` describes is in progress, or -1. */
  CallStep,
  /** 1 while the sampler waits for a stack. */
  Capturing,
  /** 1 while the sampler must request none, as the thread may never run JavaScript again. */
  Exiting,
  /** 1 while the loop is busy enough to sample it without a stall. */
  Profiling,
  /** 0 unless an inspector is listening. */
  InspectorPort,
  InFlightCount,
  /** 1 if the owner is among the requests in flight. */
  OwnerInFlight,
  /** 1 if another request or job has been open since the owner began. */
  OwnerHasOthers,
  Length
}

export const enum Time {
  BeatDue,
  /** The heartbeat's period while the loop is busy. */
  BeatMs,
  SegmentStart,
  /** When the owner replied, or `Infinity`. */
  OwnerEnd,
  WakeTime,
  CallStart,
  /** When the sampler last requested a stack. */
  LastRequest,
  /** The sampler has posted all samples up to this time. */
  SampledUntil,
  /** The timekeeper has posted all freezes up to this time. */
  TimedUntil,
  /** When the timekeeper last found that the inspector has no client. */
  NoDebugger,
  /** The limits for work that belongs to no route. */
  ThresholdMs,
  HangMs,
  Length
}

const NUMBER_BYTES = 8 * Time.Length + 4 * Flag.Length
const TEXT_CHARS = { route: 2048, requestId: 128, traceId: 32, spanId: 16, call: 8192 }
const STATE_BYTES = Object.values(TEXT_CHARS).reduce((sum, chars) => sum + 2 * (chars + 1), NUMBER_BYTES)

/** A string in shared memory: its length, then its code units. */
export class SharedText {
  readonly #cells: Uint16Array

  constructor(cells: Uint16Array) {
    this.#cells = cells
  }

  write(text: string): void {
    const cells = this.#cells
    const length = Math.min(text.length, cells.length - 1)
    for (let index = 0; index < length; index++) cells[index + 1] = text.charCodeAt(index)
    cells[0] = length
  }

  /** Several times faster than `write`, for text that is written repeatedly. */
  writeEncoded(encoded: Uint16Array): void {
    this.#cells.set(encoded)
  }

  read(): string {
    return String.fromCharCode(...this.#cells.subarray(1, 1 + (this.#cells[0] ?? 0)))
  }
}

/** The argument for `writeEncoded`. */
export function encodeJson(field: 'route' | 'call', value: object): Uint16Array {
  const text = JSON.stringify(value)
  const encoded = new Uint16Array(Math.min(text.length, TEXT_CHARS[field]) + 1)
  new SharedText(encoded).write(text)
  return encoded
}

export function openSharedState(memory = new SharedArrayBuffer(STATE_BYTES)) {
  let offset = NUMBER_BYTES
  const allocateText = (chars: number) => {
    const cells = new Uint16Array(memory, offset, chars + 1)
    offset += cells.byteLength
    return new SharedText(cells)
  }
  return {
    memory,
    times: new Float64Array(memory, 0, Time.Length) as Float64Array & Record<Time, number>,
    flags: new Int32Array(memory, 8 * Time.Length, Flag.Length) as Int32Array & Record<Flag, number>,
    route: allocateText(TEXT_CHARS.route),
    requestId: allocateText(TEXT_CHARS.requestId),
    traceId: allocateText(TEXT_CHARS.traceId),
    spanId: allocateText(TEXT_CHARS.spanId),
    call: allocateText(TEXT_CHARS.call)
  }
}

export type SharedState = ReturnType<typeof openSharedState>
