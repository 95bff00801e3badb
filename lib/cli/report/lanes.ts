// The lanes under the page's timeline: alerts, and the problems that are not loop time.
import { ALERT_NAMES } from '../../model/alert'
import { KINDS, type Kind } from '../../model/finding'
import { pluralize } from '../../model/format'
import { formatAlertValue, formatDuration, formatPeriod } from '../format'
import { getAlertPeriod } from './alert-episodes'
import { type AlertEpisode, GROUP_BY_KIND, type Lane, type Mark, type Problem, type Report } from './model'

/** Further problems of a kind share one lane. */
const MAX_LANES_PER_KIND = 4

export function createLanes(report: Report): Lane[] {
  const { alerts, problems, timeline } = report
  const alertLanes = ALERT_NAMES.map((name): Lane => {
    const marks = alerts.filter((alert) => alert.name === name).map((alert) => createAlertMark(alert, problems))
    return { name: `${name} alert`, color: 'alert', marks: mergeMarks(marks, timeline.bucketMs, 'alert') }
  })
  const problemLanes = KINDS.filter((kind) => GROUP_BY_KIND[kind] !== 'stall').flatMap((kind) =>
    createProblemLanes(kind, report)
  )
  return [...alertLanes, ...problemLanes].filter(({ marks }) => marks.length > 0)
}

function createAlertMark(alert: AlertEpisode, problems: Problem[]): Mark {
  const { from, to } = getAlertPeriod(alert)
  const ending = alert.resolvedTime === undefined ? ", unresolved at its process's last line" : ''
  const problem = problems.find(({ fingerprint }) => fingerprint === alert.culprits[0]?.fingerprint)
  return { from, to, label: `${formatPeriod(from, to)}${ending}: ${formatAlertValue(alert)}`, rank: problem?.rank }
}

function createProblemLanes(kind: Kind, { problems, timeline }: Report): Lane[] {
  const lane = { name: kind, color: GROUP_BY_KIND[kind] }
  const members = problems.filter((problem) => problem.kind === kind)
  const rest = members.splice(MAX_LANES_PER_KIND)
  const restMarks = rest.flatMap(createProblemMarks).sort((a, b) => a.from - b.from)
  return [
    ...members.map((problem) => ({ ...lane, subject: problem.subject, marks: createProblemMarks(problem) })),
    {
      ...lane,
      subject: pluralize(rest.length, 'other problem'),
      marks: mergeMarks(restMarks, timeline.bucketMs, 'period')
    }
  ]
}

function createProblemMarks({ intervals, rank, subject }: Problem): Mark[] {
  return intervals.map(({ from, to, ms }) => {
    // An interval may hold several occurrences, with gaps between them or in different processes.
    const isContinuous = formatDuration(ms) === formatDuration(to - from)
    return {
      from,
      to,
      rank,
      label: `${formatPeriod(from, to)}: ${subject}, ${formatDuration(ms)}${isContinuous ? '' : ' in total'}`
    }
  })
}

/** Merges the marks that would be drawn on top of each other, which bounds their number. They must be sorted by `from`. */
function mergeMarks(marks: Mark[], bucketMs: number, noun: string): Mark[] {
  const groups: { first: Mark; to: number; count: number }[] = []
  for (const mark of marks) {
    const group = groups.at(-1)
    if (group && mark.from <= Math.max(group.to, group.first.from + bucketMs)) {
      group.to = Math.max(group.to, mark.to)
      group.count++
    } else groups.push({ first: mark, to: mark.to, count: 1 })
  }
  return groups.map(({ first, to, count }) =>
    count === 1 ? first : { ...first, to, label: `${formatPeriod(first.from, to)}: ${pluralize(count, noun)}` }
  )
}
