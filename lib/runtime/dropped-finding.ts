import { getOtelApi } from '../instrumentation/otel'
import type { Finding } from '../model/finding'
import { hasSubscribers } from '../reporters/channel'
import { createMutableLogger } from '../reporters/muting'
import { stderrLogger } from '../reporters/stderr'
import type { App } from './app'

/** Whoever sets `logLevel` has chosen what to receive. */
const hasReporter = ({ levelledLogger, settings }: App) =>
  levelledLogger.accepts('warn') || (settings.logLevel ?? settings.onFinding ?? settings.prometheus) !== undefined

/** Logs that a finding had no output, and returns whether it did. Not at start-up, as an SDK may register later. */
export function logIfDropped({ kind }: Finding, apps: App[]): boolean {
  // A hang goes to stderr.
  if (kind === 'hang' || apps.some(hasReporter) || hasSubscribers()) return false
  if ((getOtelApi('trace') ?? getOtelApi('metrics')) !== undefined) return false
  const logger = apps.find((app) => app.levelledLogger.accepts('error'))?.logger ?? createMutableLogger(stderrLogger)
  logger.error(
    {},
    `fastify-loopwatch: ${kind} finding dropped: the logger level is above "warn" and no other output is configured. Set logLevel: 'warn' or onFinding to receive findings, or logLevel: 'silent' to stop this message.`
  )
  return true
}
