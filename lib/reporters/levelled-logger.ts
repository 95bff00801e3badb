import { LOG_LEVELS, type LogLevel } from '../model/log-level'
import type { Level, Logger } from './log-line'
import { stderrLogger } from './stderr'

/** The subset of an app's logger that is used. Fastify requires only `child` and the level methods of a custom logger. */
export interface HostLogger extends Logger {
  level: string
  child(bindings: object, options: { level: string }): HostLogger
  isLevelEnabled?(level: string): boolean
  bindings?(): object
}

const isAtLeast = (level: Level, minLevel: string) =>
  LOG_LEVELS.indexOf(level) >= LOG_LEVELS.indexOf(minLevel as LogLevel)

/** Writes to the app's logger, or to stderr if it is disabled. The `logLevel` option overrides the logger's level. */
export class LevelledLogger implements Logger {
  readonly #host: HostLogger | undefined
  /** A `type` binding may control the routing of the app's lines, so the digest must not override it. */
  readonly #hasTypeBinding: boolean
  #target: HostLogger | undefined
  #level: LogLevel | undefined

  constructor(host: HostLogger | undefined, level: LogLevel | undefined) {
    this.#host = this.#target = host
    this.#hasTypeBinding = 'type' in (host?.bindings?.() ?? {})
    this.setLevel(level)
  }

  setLevel(level: LogLevel | undefined): void {
    if (level === undefined || level === this.#level) return
    this.#target = this.#host?.child({}, { level })
    this.#level = level
  }

  /** Not cached, because the app can change its logger's level at any time. */
  accepts(level: Level): boolean {
    return this.#target?.isLevelEnabled?.(level) ?? isAtLeast(level, this.#level ?? this.#target?.level ?? 'warn')
  }

  readonly info = this.#createWriter('info')
  readonly warn = this.#createWriter('warn')
  readonly error = this.#createWriter('error')

  #createWriter(level: Level): Logger[Level] {
    return (fields, message) => {
      const { type: _type, ...withoutType } = fields as { type?: string }
      if (this.accepts(level))
        (this.#target ?? stderrLogger)[level](this.#hasTypeBinding ? withoutType : fields, message)
    }
  }
}
