import { createCheck } from './validate'

/** Those of pino, lowest first. */
export const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'] as const

export type LogLevel = (typeof LOG_LEVELS)[number]

export const checkLogLevel = createCheck<LogLevel>(`one of ${LOG_LEVELS.join(', ')}`, (value) =>
  LOG_LEVELS.includes(value as LogLevel)
)
