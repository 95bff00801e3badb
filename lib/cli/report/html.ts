import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { sumBy } from '../../model/math'
import { getNodeLimit, pruneTree } from './flame'
import { createLanes } from './lanes'
import type { Group, LoopRoute, PageData, Problem, Report } from './model'
import { findWorstStall, sortByCost } from './ranking'

// Together these keep a page to a few megabytes, whatever the size of the log.
const MAX_ROWS = 100
const MAX_FLAME_NODES = 15_000

/** The first rows of each group, and those that the top of the page links to. */
function selectProblems({ problems, fixFirst, worstStallMs }: Report): Set<Problem> {
  const firstRows = [...Map.groupBy(problems, ({ group }) => group).values()].flatMap((rows) => rows.slice(0, MAX_ROWS))
  const linkedRows = [findWorstStall(problems, worstStallMs), problems.find(({ rank }) => rank === fixFirst?.rank)]
  return new Set([...firstRows, ...linkedRows.filter((row) => row !== undefined)])
}

/** The first rows in both orders in which the page sorts them. */
function selectRoutes(routes: LoopRoute[]): LoopRoute[] {
  const selected = new Set([routes, sortByCost(routes)].flatMap((rows) => rows.slice(0, MAX_ROWS / 2)))
  return routes.filter((route) => selected.has(route))
}

function createPageData(report: Report): PageData {
  const { problems, alerts, pacing, comparison } = report
  const selected = selectProblems(report)
  const getOmittedTotals = (name: Group) => {
    const omitted = problems.filter((problem) => problem.group === name && !selected.has(problem))
    return { rows: omitted.length, totalMs: sumBy(omitted, ({ totalMs }) => totalMs) }
  }
  const loop = report.loop && { ...report.loop, routes: selectRoutes(report.loop.routes) }
  return {
    ...report,
    problems: problems
      .filter((problem) => selected.has(problem))
      .map((problem) => ({
        ...problem,
        stack: undefined,
        intervals: [],
        flame: problem.flame && pruneTree(problem.flame, getNodeLimit(MAX_FLAME_NODES, selected.size))
      })),
    loop,
    comparison: comparison && {
      ...comparison,
      routes: comparison.routes?.map((change) => ({ ...change, hotspots: change.hotspots.slice(0, 1) }))
    },
    alerts: alerts.slice(-MAX_ROWS),
    pacing: pacing.slice(-MAX_ROWS),
    omitted: { stall: getOmittedTotals('stall'), wait: getOmittedTotals('wait'), waste: getOmittedTotals('waste') },
    omittedAlerts: Math.max(0, alerts.length - MAX_ROWS),
    omittedPacing: Math.max(0, pacing.length - MAX_ROWS),
    omittedRoutes: (report.loop?.routes.length ?? 0) - (loop?.routes.length ?? 0),
    lanes: createLanes(report)
  }
}

const readBundle = (name: string) => readFileSync(join(__dirname, '..', 'page', name), 'utf8')

const getCspHash = (source: string) => `'sha256-${createHash('sha256').update(source).digest('base64')}'`

/** One file that loads nothing. Text from the log is in it only as JSON, and the policy lets no other script run. */
export function renderPage(report: Report): string {
  const script = readBundle('page.js')
  const style = readBundle('page.css')
  const data = JSON.stringify(createPageData(report)).replaceAll('<', '\\u003c')
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${getCspHash(script)}; style-src ${getCspHash(style)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Event-loop report · fastify-loopwatch</title>
<style>${style}</style>
</head>
<body>
<noscript>This report needs JavaScript to draw its tables and charts. It uses no network.</noscript>
<script type="application/json" id="report">${data}</script>
<script>${script}</script>
</body>
</html>
`
}
