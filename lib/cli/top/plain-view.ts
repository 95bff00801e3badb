import { formatWork } from '../../model/format'
import type { RecentFinding } from '../../model/snapshot'
import {
  formatCause,
  formatDuration,
  formatPacedWork,
  formatPoolCounts,
  formatRouteShares,
  formatShare,
  formatSource,
  formatSubject
} from '../format'
import type { ServedSnapshot } from '../readers'
import { print } from '../terminal'
import { formatRouteCost } from './route-cost'
import {
  formatAlertDetails,
  formatFiringAlert,
  formatOutage,
  formatQueueState,
  getGcShare,
  type Outage,
  type View
} from './view'

/** Enough for the latest findings of every process that answers behind one address. */
const MAX_PRINTED_KEYS = 5000

/** For a file or a pipe: a line for each poll, and one for each finding when it first shows. */
export class PlainView implements View {
  readonly #printed = new Set<string>()

  showSnapshot(snapshot: ServedSnapshot): void {
    const { time, pid, alerts, pacing, findings } = snapshot
    for (const finding of findings.toReversed()) {
      if (this.#isNew(`${pid} ${finding.fingerprint} ${finding.time}`)) printAt(finding.time, formatFinding(finding))
    }
    printAt(time, formatCounters(snapshot))
    for (const route of snapshot.routes.slice(0, 3)) {
      const cost = formatRouteCost(route)
      if (cost) printAt(time, `route ${formatWork(route)}: ${cost}`)
    }
    for (const alert of alerts) {
      printAt(time, `alert ${alert.name}: ${formatFiringAlert(alert)}`)
      for (const detail of formatAlertDetails(alert)) printAt(time, `alert ${alert.name}: ${detail}`)
    }
    for (const each of pacing) printAt(time, `pacing ${formatPacedWork(each)}: ${formatQueueState(each)}`)
  }

  showOutage(outage: Outage): void {
    printAt(Date.now(), formatOutage(outage))
  }

  #isNew(key: string): boolean {
    // Adding it anew keeps the set in order of last sight, so the first is the one to forget.
    const seen = this.#printed.delete(key)
    this.#printed.add(key)
    const [oldest = key] = this.#printed
    if (this.#printed.size > MAX_PRINTED_KEYS) this.#printed.delete(oldest)
    return !seen
  }
}

const printAt = (time: number, text: string) => print([`${new Date(time).toISOString()} ${text}`])

function formatCounters({ pid, lag, threadPool, connections, routes, pools, ...snapshot }: ServedSnapshot): string {
  return [
    `pid ${pid}`,
    `lag p50 ${formatDuration(lag.p50Ms)}, p99 ${formatDuration(lag.p99Ms)}, max ${formatDuration(lag.maxMs)}`,
    `utilization ${formatShare(snapshot.utilization)}`,
    `blocked ${formatShare(snapshot.blockedShare)}`,
    ...(snapshot.gc ? [`gc ${formatShare(getGcShare(snapshot.gc, snapshot.windowMs))}`] : []),
    `thread-pool wait p99 ${formatDuration(threadPool.wait.p99Ms)}`,
    `requests ${snapshot.requestsInFlight}`,
    `connections ${connections.open}`,
    ...pools.map((pool) => `pool ${pool.name} ${formatPoolCounts(pool)}`),
    ...(routes.length > 0 ? [`routes ${formatRouteShares(routes.slice(0, 3))}`] : [])
  ].join(' | ')
}

function formatFinding(finding: RecentFinding): string {
  const source = formatSource(finding)
  const where = source && `${finding.origin ? '' : ','} ${source}`
  return `finding ${formatCause(finding)}, ${formatDuration(finding.durationMs)}, ${formatSubject(finding)}${where}`
}
