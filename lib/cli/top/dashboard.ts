import { formatCount, formatWork, pluralize } from '../../model/format'
import type { Percentiles } from '../../model/snapshot'
import {
  formatCause,
  formatDuration,
  formatMegabytes,
  formatPacedWork,
  formatPoolCounts,
  formatShare,
  formatSubject
} from '../format'
import type { ServedSnapshot } from '../readers'
import { alignColumns, type Line, type Span, type Style } from '../terminal'
import { formatLocation, formatRouteCost } from './route-cost'
import { formatAlertDetails, formatFiringAlert, formatOutage, formatQueueState, getGcShare, type Outage } from './view'

const BAR_WIDTH = 20

export interface DashboardState {
  address: string
  snapshot?: ServedSnapshot
  outage?: Outage
}

interface Section {
  title: string
  rows: Line[]
}

/** At most `height` lines. */
export function renderDashboard({ address, snapshot, outage }: DashboardState, height: number): Line[] {
  const header: Line[] = [[['bold', 'fastify-loopwatch top'], `  ${address}`], renderStatusLine(snapshot, outage)]
  if (!snapshot) return header.slice(0, height)
  const fixed = [...header, [], ...renderCounters(snapshot)]
  return [...fixed, ...fitSections(buildSections(snapshot), height - fixed.length)].slice(0, height)
}

function renderStatusLine(snapshot: ServedSnapshot | undefined, outage: Outage | undefined): Line {
  if (outage)
    return [
      ['red', formatOutage(outage)],
      ['dim', snapshot ? ' · the figures are from before' : '']
    ]
  const scope = snapshot ? `pid ${snapshot.pid} · over the last ${formatDuration(snapshot.windowMs)}` : 'Connecting'
  return [['dim', `${scope} · q quits`]]
}

const getSeverityStyle = (value: number, high: number): Style =>
  value >= high ? 'red' : value >= high / 2 ? 'yellow' : 'green'

function renderBar(share: number, style: Style): Line {
  const filled = Math.round(Math.min(1, share) * BAR_WIDTH)
  return [
    [style, '█'.repeat(filled)],
    ['dim', '·'.repeat(BAR_WIDTH - filled)]
  ]
}

const renderGauge = (share: number, high: number): Line => [
  ...renderBar(share, getSeverityStyle(share, high)),
  ` ${formatShare(share)}`
]

const renderPercentiles = ({ p50Ms, p99Ms, maxMs }: Percentiles): Line =>
  Object.entries({ p50: p50Ms, p99: p99Ms, max: maxMs }).flatMap(
    ([name, ms]): Line => [
      ['dim', `${name} `],
      [getSeverityStyle(ms, 100), formatDuration(ms).padEnd(10)]
    ]
  )

function renderCounters({ threadPool, connections, memory, ...snapshot }: ServedSnapshot): Line[] {
  const jobs = Object.entries(threadPool.jobs).flatMap(([kind, count]) => (count > 0 ? `${count} ${kind}` : []))
  const sockets = `${formatCount(connections.open)} open, ${connections.upgraded} upgraded, ${connections.streaming} streaming`
  const counters: Record<string, Line> = {
    Lag: renderPercentiles(snapshot.lag),
    Utilization: renderGauge(snapshot.utilization, 0.9),
    Blocked: renderGauge(snapshot.blockedShare, 0.1),
    ...(snapshot.gc && { GC: renderGauge(getGcShare(snapshot.gc, snapshot.windowMs), 0.2) }),
    'Thread wait': renderPercentiles(threadPool.wait),
    'Thread pool': [`${pluralize(threadPool.size, 'thread')}, jobs: ${jobs.join(', ') || 'none'}`],
    Connections: [`${sockets} · ${pluralize(snapshot.requestsInFlight, 'request')} in flight`],
    Memory: [`${formatMegabytes(memory.rssBytes)} resident, ${formatMegabytes(memory.heapUsedBytes)} heap`]
  }
  return Object.entries(counters).map(([name, line]) => [['bold', name.padEnd(13)], ...line])
}

function buildSections({ time, alerts, pacing, routes, pools, findings }: ServedSnapshot): Section[] {
  // Both times are the server's, so the clock of this machine does not matter.
  const formatAge = (then: number) => formatDuration(Math.max(1, Math.round((time - then) / 1000)) * 1000)
  const alertRows = alerts.map((alert): Span[] => [
    ['red', alert.name],
    `for ${formatAge(alert.since)}`,
    formatFiringAlert(alert)
  ])
  const appendAlertDetails = (line: Line, index: number): Line[] => [
    line,
    ...alerts
      .slice(index, index + 1)
      .flatMap(formatAlertDetails)
      .map((detail): Line => [['dim', `    ${detail}`]])
  ]
  const pacingRows = pacing.map((each): Span[] => [
    ['yellow', formatPacedWork(each)],
    `for ${formatAge(each.since)}`,
    formatQueueState(each)
  ])
  const routeRows = routes.map(
    (route): Line => [
      '  ',
      ...renderBar(route.share, 'cyan'),
      `${formatShare(route.share).padStart(5)}${formatDuration(route.loopMs).padStart(9)}  ${formatWork(route)}`,
      ['dim', `  ${formatRouteCost(route)}`.trimEnd()]
    ]
  )
  const poolRows = pools.map((pool): Span[] => [
    pool.name,
    [pool.waiting > 0 ? 'yellow' : 'green', formatPoolCounts(pool)],
    `p99 wait ${formatDuration(pool.wait.p99Ms)}, hold ${formatDuration(pool.hold.p99Ms)}`
  ])
  const appendPoolAdvice = (line: Line, index: number): Line[] => {
    const advice = pools[index]?.advice
    return advice ? [line, [['dim', `    ${advice}`]]] : [line]
  }
  const findingRows = findings.map((finding): Span[] => [
    ['dim', `${formatAge(finding.time)} ago`],
    formatDuration(finding.durationMs),
    ['yellow', formatCause(finding)],
    formatSubject(finding),
    ['dim', formatLocation(finding)]
  ])
  return [
    { title: 'Alerts', rows: alignColumns('lll', alertRows).flatMap(appendAlertDetails) },
    { title: 'Pacing', rows: alignColumns('lll', pacingRows) },
    { title: 'Loop time by route', rows: routeRows },
    { title: 'Pools', rows: alignColumns('lll', poolRows).flatMap(appendPoolAdvice) },
    { title: 'Latest findings', rows: alignColumns('rrlll', findingRows) }
  ].filter(({ rows }) => rows.length > 0)
}

/** Shortens the longest section first, so that a small window still shows some of each. */
function fitSections(sections: Section[], height: number): Line[] {
  const shown = sections.map(({ rows }) => rows.length)
  const lines = () =>
    sections.flatMap(({ title, rows }, index): Line[] => {
      const count = shown[index] ?? 0
      const heading: Line = [
        ['bold', title],
        ['dim', count < rows.length ? ` (${rows.length - count} more)` : '']
      ]
      return [[], heading, ...rows.slice(0, count)]
    })
  for (let excess = lines().length - height; excess > 0 && Math.max(...shown) > 1; excess--) {
    const longest = Math.max(...shown)
    shown[shown.indexOf(longest)] = longest - 1
  }
  return lines()
}
