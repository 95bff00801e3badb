import { access, constants, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import { escapeUnprintable } from '../../model/printable'
import { type Command, parseArguments } from '../arguments'
import { CliError, getErrorReason, UsageError } from '../errors'
import { type Line, print, printError } from '../terminal'
import { checkForRegressions, compareLogs, parseFailLevel } from './compare/against'
import { parseFilter } from './filter'
import { renderPage } from './html'
import { STDIN } from './input/bytes'
import { readLogs } from './input/read-logs'
import type { Report } from './model'
import { renderReport } from './text/report'

const help = `Usage: fastify-loopwatch report [files] [options]

Ranks the problems and the routes' loop time in the logs of any number of processes:
JSON lines, or an export as JSON or CSV, plain or gzipped. With no file, or with -,
it reads standard input.

Options:
  --html <file>      Also write a page with a timeline and flame graphs
  --json             Print JSON in place of text
  --since <time>     Only what began at or after this time
  --until <time>     Only what began before this time
  --route <name>     Only this route, operation or job: /users/:id, or "GET /users/:id"
  --against <file>   An earlier log: compare problems and loop time per request. May be repeated
  --fail-on <level>  With --against, exit with 1 on what is "new", or on that and what is "worse"
  -h, --help         Show this help

A time is ISO 8601 (2027-01-31T14:30, UTC unless it has a zone) or an age (90s, 15m, 2h, 7d).

Examples:
  fastify-loopwatch report app.log app.log.1.gz --html report.html
  kubectl logs deploy/api | fastify-loopwatch report --since 2h
  fastify-loopwatch report after.log --against before.log --fail-on worse`

/** Only the page uses these fields. */
const CHART_KEYS = new Set(['timeline', 'intervals', 'flame'])

async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArguments(args, {
    html: { type: 'string' },
    json: { type: 'boolean' },
    since: { type: 'string' },
    until: { type: 'string' },
    route: { type: 'string' },
    against: { type: 'string', multiple: true },
    'fail-on': { type: 'string' }
  })
  const { html: pagePath, against } = values
  const filter = parseFilter(values, Date.now())
  const failLevel = parseFailLevel(values['fail-on'], against)
  if (positionals.length === 0 && process.stdin.isTTY) throw new UsageError('Name a log file, or pipe a log in.')
  if (pagePath !== undefined) await checkPagePath(pagePath)

  const paths = positionals.length > 0 ? positionals : [STDIN]
  const readOptions = { includeFlameGraphs: pagePath !== undefined }
  const report = against
    ? await compareLogs(paths, against, filter, readOptions)
    : (await readLogs(paths, filter, readOptions)).report
  // These come first, because a reader that closes our output ends the process.
  const failure = failLevel && report.comparison && checkForRegressions(report.comparison, failLevel)
  if (failure) process.exitCode = failure.exitCode
  if (pagePath !== undefined) await writeFile(pagePath, renderPage(report)).catch(createWriteErrorHandler(pagePath))
  if (values.json) console.log(formatJson(report))
  else print(...renderReport(report))
  printError(...report.warnings.map((warning): Line => [['yellow', warning]]))
  if (pagePath !== undefined) printError([`Wrote ${pagePath}`])
  if (failure) throw failure
}

async function checkPagePath(path: string): Promise<void> {
  // `report --html *.log` must not overwrite the first log.
  if (!/\.html?$/i.test(path)) throw new UsageError(`--html must name a file that ends in .html, but is "${path}".`)
  await access(dirname(path), constants.W_OK).catch(createWriteErrorHandler(path))
}

const createWriteErrorHandler = (path: string) => (error: unknown) => {
  throw new CliError(`Cannot write ${path}: ${getErrorReason(error)}.`)
}

function formatJson(report: Report): string {
  const omitCharts = (key: string, value: unknown) => (CHART_KEYS.has(key) ? undefined : value)
  return JSON.stringify(report, omitCharts, 2).replace(/[^\n]+/g, escapeUnprintable)
}

export const report: Command = { help, run }
