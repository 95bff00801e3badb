import { pluralize } from '../../model/format'
import type { Buckets, Lane } from '../report/model'
import { createElement, setStyles, toPercent } from './dom'
import { ALERTS_ID, renderLink } from './navigation'
import { attachTooltip } from './tooltip'

export function renderLane(
  { name, subject, color, marks }: Lane,
  buckets: Buckets,
  getTargetId: (rank: number) => string
): HTMLElement {
  const spanMs = buckets.length * buckets.bucketMs
  const links = marks.map(({ from, to, label, rank }, index) => {
    // One mark is in the tab order, and the arrow keys lead to the others.
    const attributes = { 'aria-label': `${name}, ${label}`, tabindex: index === 0 ? '0' : '-1' }
    const link = renderLink(rank === undefined ? ALERTS_ID : getTargetId(rank), attributes)
    attachTooltip(link, label)
    link.addEventListener('keydown', (event) => {
      const nextIndex = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: marks.length - 1 }[event.key]
      if (nextIndex === undefined) return
      event.preventDefault()
      links[nextIndex]?.focus()
    })
    return setStyles(link, { left: toPercent((from - buckets.start) / spanMs), width: toPercent((to - from) / spanMs) })
  })
  const summary =
    marks.length === 1 ? marks[0]?.label : [subject, pluralize(marks.length, 'period')].filter(Boolean).join(', ')
  const title = createElement('p', {}, createElement('b', {}, name), ' ', summary)
  const row = createElement('div', { class: 'lane' }, title, createElement('div', { class: 'track' }, ...links))
  return setStyles(row, { '--color': `var(--${color})` })
}
