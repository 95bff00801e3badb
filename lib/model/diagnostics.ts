// The protocol of the diagnostics socket: one line of JSON in, one JSON document out, and the server closes.
// It is not HTTP, so the app's HTTP instrumentation never records these requests.

export type DiagnosticsRequest = { command: 'snapshot' } | { command: 'profile'; durationMs: number }

export type DiagnosticsResponse = { result: unknown } | { error: string }

/** The size of `sun_path` without its terminator. */
export const MAX_SOCKET_PATH_BYTES = process.platform === 'linux' ? 107 : 103
