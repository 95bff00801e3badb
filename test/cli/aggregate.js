// Builds reports in this process, which is much faster than running the command.
const { mkdtempDisposableSync, writeFileSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { formatLine } = require('../../fixtures/logs/records')
const { requireInternal } = require('../support/package')

const { compareLogs } = requireInternal('cli/report/compare/against')
const { readLogs } = requireInternal('cli/report/input/read-logs')
const { findInText } = requireInternal('cli/report/input/find-records')
const { ReportAggregator } = requireInternal('cli/report/report-aggregator')

/** `entries` are objects for `formatLine`, or lines. */
function aggregate(entries, filter = {}) {
  const aggregator = new ReportAggregator(filter)
  const lines = entries.map((entry) => (typeof entry === 'string' ? entry : formatLine(entry)))
  for (const item of lines.flatMap((line) => findInText(line))) if (item.writer) aggregator.add(item)
  return aggregator.finish().report
}

/** Reads `input`, which is text or bytes, as a file. With `earlierInput`, the report has a comparison. */
async function readReport(input, earlierInput) {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'loopwatch-'))
  const [path, earlierPath] = ['app.log', 'earlier.log'].map((name) => join(directory.path, name))
  writeFileSync(path, input)
  if (earlierInput === undefined) return (await readLogs([path], {}, {})).report
  writeFileSync(earlierPath, earlierInput)
  return await compareLogs([path], [earlierPath], {}, {})
}

module.exports = { aggregate, readReport }
