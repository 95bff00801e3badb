// The --against and --fail-on options.
import { pluralize } from '../../../model/format'
import { CliError, UsageError } from '../../errors'
import { getInputSize, STDIN } from '../input/bytes'
import { type ReadOptions, readLogs } from '../input/read-logs'
import type { Comparison, Filter, Report } from '../model'
import { createComparison } from './compare'

type FailLevel = 'new' | 'worse'

export function parseFailLevel(value: string | undefined, against: string[] | undefined): FailLevel | undefined {
  if (value === undefined) return undefined
  if (value !== 'new' && value !== 'worse') throw new UsageError(`--fail-on must be new or worse, but is "${value}".`)
  if (against === undefined) throw new UsageError('--fail-on needs --against, to name the earlier log.')
  return value
}

export async function compareLogs(
  paths: string[],
  earlierPaths: string[],
  filter: Filter,
  options: ReadOptions
): Promise<Report> {
  if (paths.includes(STDIN) && earlierPaths.includes(STDIN)) {
    throw new UsageError('Only one of the two logs can come from standard input.')
  }
  await Promise.all(paths.map(getInputSize))
  // The earlier log ends where the later one begins, so that one file can be compared across a deploy.
  const before = await readLogs(earlierPaths, { route: filter.route, until: filter.since }, { includeLineTimes: true })
  const after = await readLogs(paths, filter, { ...options, includeLineTimes: true })
  const warnings = [...after.report.warnings, ...before.report.warnings.map((each) => `In the earlier log: ${each}`)]
  if (Boolean(before.report.loop) !== Boolean(after.report.loop)) {
    warnings.push(
      `Loop time per request is not compared: the ${after.report.loop ? 'earlier' : 'later'} log has no summary. Summaries are logged at the info level, since version 0.3.`
    )
  }
  return { ...after.report, warnings, comparison: createComparison(before, after) }
}

export function checkForRegressions(comparison: Comparison, level: FailLevel): CliError | undefined {
  if (comparison.after.period === undefined) {
    return new CliError(
      'The later log has no JSON line with a "time", "timestamp" or "@timestamp" in this period, so it cannot pass --fail-on.'
    )
  }
  const counts = {
    'new problem': comparison.new.length,
    ...(level === 'worse' && {
      'worse problem': comparison.worse.length,
      'slower route': comparison.routes?.filter(({ status }) => status === 'worse').length ?? 0
    })
  }
  const regressions = Object.entries(counts).flatMap(([noun, count]) => (count > 0 ? pluralize(count, noun) : []))
  return regressions.length > 0 ? new CliError(`--fail-on ${level}: found ${regressions.join(' and ')}.`) : undefined
}
