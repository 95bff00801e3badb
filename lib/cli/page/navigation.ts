// Gives each problem a URL fragment. A history entry stores the expanded rows, so that Back restores the previous view.
import { type Child, createElement } from './dom'
import { hideTooltip } from './tooltip'

export interface Target {
  focusNode: HTMLElement
  scrollNode?: HTMLElement
  /** Absent for a target that is not an expandable row. */
  row?: { isExpanded(): boolean; setExpanded(isExpanded: boolean): void }
}

interface ViewState {
  expandedIds: string[]
}

export const ALERTS_ID = 'alerts'
export const ROUTES_ID = 'routes'
export const getProblemId = (rank: number) => `problem-${rank}`

const targets = new Map<string, Target>()

export const registerTarget = (id: string, target: Target) => targets.set(id, target)

const getViewState = (): ViewState => ({
  expandedIds: [...targets].flatMap(([id, { row }]) => (row?.isExpanded() ? id : []))
})

const getCurrentId = () => location.hash.slice(1)

function revealTarget(id: string): void {
  const { focusNode, scrollNode = focusNode, row } = targets.get(id) ?? {}
  hideTooltip()
  row?.setExpanded(true)
  focusNode?.focus({ preventScroll: true })
  scrollNode?.scrollIntoView({ block: 'start' })
}

/** Must run before the page scrolls: the browser stores the scroll position with the entry that it leaves. */
function pushEntry(id: string, changeView: () => void): void {
  history.replaceState(getViewState(), '')
  if (id !== getCurrentId()) history.pushState(null, '', `#${id}`)
  changeView()
  history.replaceState(getViewState(), '')
}

export const navigateTo = (id: string) => pushEntry(id, () => revealTarget(id))

export function toggleRow(id: string): void {
  const row = targets.get(id)?.row
  if (!row?.isExpanded()) return pushEntry(id, () => row?.setExpanded(true))
  row.setExpanded(false)
  history.replaceState(getViewState(), '', id === getCurrentId() ? '#' : undefined)
}

export function renderLink(id: string, attributes: Record<string, string>, ...children: Child[]): HTMLElement {
  const link = createElement('a', { href: `#${id}`, ...attributes }, ...children)
  link.addEventListener('click', (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return
    event.preventDefault()
    navigateTo(id)
  })
  return link
}

/** Call it once, after the page is in the document. */
export function startNavigation(): void {
  const restoreView = () => {
    const state: ViewState | null = history.state
    // An entry without state is a URL that was typed or shared.
    if (state === null) return revealTarget(getCurrentId())
    hideTooltip()
    for (const [id, { row }] of targets) row?.setExpanded(state.expandedIds.includes(id))
  }
  addEventListener('popstate', restoreView)
  restoreView()
  if (history.state === null) history.replaceState(getViewState(), '')
}
