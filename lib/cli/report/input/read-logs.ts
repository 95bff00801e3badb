import { pluralize } from '../../../model/format'
import { sumBy } from '../../../model/math'
import { CliError } from '../../errors'
import { type Filter, type Period } from '../model'
import { type AggregationResult, ReportAggregator } from '../report-aggregator'
import { mergePeriods } from '../timeline'
import { getInputName, getInputSize, readInput } from './bytes'
import { LogParser } from './log-parser'
import type { ParsedItem } from './parsed-item'
import { Progress } from './progress'
import { SkipCounter } from './skip-counter'

export interface ParsedLog extends AggregationResult {
  /** From the first line to the last, within the filter. Absent if no line has a time. */
  covered?: Period
}

/** Both slow down reading, so they are off by default. */
export interface ReadOptions {
  /** Parses the time of every line, so that `covered` is the period of the whole log. */
  includeLineTimes?: boolean
  includeFlameGraphs?: boolean
}

export async function readLogs(names: string[], filter: Filter, options: ReadOptions): Promise<ParsedLog> {
  const paths = [...new Set(names)]
  const sizes = await Promise.all(paths.map(getInputSize))
  const progress = new Progress(sizes.includes(0) ? undefined : sumBy(sizes, (size) => size))
  const aggregator = new ReportAggregator(filter, options.includeFlameGraphs)
  const skips = new SkipCounter()
  const warnings: string[] = []
  let lineCount = 0
  let hasFindings = false
  let hasRecords = false
  let covered: Period | undefined
  const needsLineTimes = () => options.includeLineTimes || aggregator.needsLineTimes

  for (const path of paths) {
    const onItem = (item: ParsedItem, lineNumber: number) => {
      if ('reason' in item) return skips.add(item, path, lineNumber)
      if ('time' in item) covered = mergePeriods(covered, { from: item.time, to: item.time })
      hasRecords ||= item.type !== 'time'
      hasFindings ||= item.type === 'finding' || item.type === 'repeats'
      aggregator.add(item)
    }
    const parser = new LogParser({ onItem, needsLineTimes })
    const result = await readInput(path, {
      onRead: (bytes) => progress.advance(bytes),
      onChunk: (chunk) => parser.push(chunk)
    }).finally(() => progress.clear())
    lineCount += parser.end()
    if (result === 'truncated')
      warnings.push(`The gzip data of ${getInputName(path)} ends early. What came before is counted.`)
  }

  const { report, problems } = aggregator.finish()
  // "No findings" would be false if the unreadable records are findings.
  if (!hasFindings && skips.unreadableFindingsMessage) {
    if (report.loop === undefined) throw new CliError(`No findings could be read. ${skips.unreadableFindingsMessage}`)
    report.findingsUnreadable = true
  }
  if (!hasRecords) warnings.push(lineCount === 0 ? 'The input is empty.' : formatNoRecordsWarning(lineCount))
  if (report.period) covered = mergePeriods(covered, report.period)
  report.warnings.unshift(...skips.warnings, ...warnings)
  return { report, problems, covered: covered && clipPeriod(covered, filter) }
}

function clipPeriod({ from, to }: Period, { since = from, until = to }: Filter): Period | undefined {
  const period = { from: Math.max(from, since), to: Math.min(to, until) }
  return period.from <= period.to ? period : undefined
}

const formatNoRecordsWarning = (lines: number) =>
  `No record of the plugin in ${pluralize(lines, 'line')}, so the log does not show that it ran. Perhaps nothing stalled, ` +
  'and the line that it logs at start-up is older than this log (version 0.1 logs none). Or it is not registered, ' +
  'the logger is off, or the log is not JSON in UTF-8 (pretty-printed, UTF-16 or zipped, say).'
