import type { Level, Logger } from './log-line'

/** Set by the test guard, which prints its own report. */
export const logging = { isMuted: false }

/** Wraps `logger` so that it writes nothing while `logging.isMuted` is set. */
export function createMutableLogger(logger: Logger): Logger {
  const createWriter = (level: Level) => (fields: object, message: string) => {
    if (!logging.isMuted) logger[level](fields, message)
  }
  return { info: createWriter('info'), warn: createWriter('warn'), error: createWriter('error') }
}
