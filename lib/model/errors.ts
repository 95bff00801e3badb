const MESSAGES = {
  LOOPWATCH_ERR_UNKNOWN_OPTION: (name: string, known: readonly string[]) =>
    `Unknown option "${name}". The options are: ${known.join(', ')}.`,
  LOOPWATCH_ERR_INVALID_OPTION: (name: string, expected: string, received: string) =>
    `Option "${name}" must be ${expected}, but is ${received}.`,
  LOOPWATCH_ERR_ALREADY_REGISTERED: () => 'fastify-loopwatch is already registered on this Fastify instance.',
  LOOPWATCH_ERR_UNKNOWN_POOL: (received: string, accepted: readonly string[]) =>
    `watchPool() does not recognise ${received}. It accepts: ${accepted.join(', ')}.`,
  LOOPWATCH_ERR_CANNOT_WATCH_POOL: (reason: string) => `watchPool() cannot watch this pool: ${reason}.`,
  LOOPWATCH_ERR_BUSY: () => 'This route is too busy to take the request. Try again later.',
  LOOPWATCH_ERR_NOT_REGISTERED: () =>
    'fastify-loopwatch is not registered on this Fastify instance, so nothing can be checked. Add `await app.register(loopwatch)`.',
  LOOPWATCH_ERR_INVALID_ARGUMENT: (position: string, callee: string, expected: string) =>
    `The ${position} argument of ${callee}() must be ${expected}.`,
  LOOPWATCH_ERR_SELF_TEST: (reason: string) =>
    `fastify-loopwatch failed its self-test, so a pass would prove nothing: ${reason}.`,
  LOOPWATCH_ERR_NOTHING_CHECKED: () =>
    'assertNoBlocking() checked nothing: its callback made no request to this Fastify instance and ran no job. Return or await the request, and send it to the app that is the first argument.',
  LOOPWATCH_ERR_BASELINE: (file: string, reason: string) => `Cannot use the baseline ${file}: ${reason}.`,
  LOOPWATCH_ERR_ALLOW_FILE: (file: string, reason: string) => `Cannot use the allow file ${file}: ${reason}.`,
  LOOPWATCH_ERR_PROFILE_RUNNING: () => 'A profile is already running on this thread. Wait until it ends.',
  LOOPWATCH_ERR_NOT_WATCHING: () => 'captureProfile() needs an app that is ready and not yet closed.',
  LOOPWATCH_ERR_DIAGNOSTICS_SOCKET: (path: string, reason: string) => `Cannot listen on ${path}: ${reason}.`,
  LOOPWATCH_ERR_BLOCKED: (report: string) => report
} as const

export type ErrorCode = keyof typeof MESSAGES
export const ERROR_CODES = Object.keys(MESSAGES) as ErrorCode[]

export class LoopwatchError<Code extends ErrorCode = ErrorCode> extends Error {
  override readonly name = 'LoopwatchError'
  readonly code: Code

  constructor(code: Code, ...details: Parameters<(typeof MESSAGES)[Code]>) {
    super((MESSAGES[code] as (...details: unknown[]) => string)(...details))
    this.code = code
  }
}
