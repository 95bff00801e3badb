// One tooltip for all charts. It floats above the page, so showing it never moves what is under the pointer.
import { type Child, createElement, setStyles } from './dom'

const GAP_PIXELS = 10
const VIEWPORT_MARGIN_PIXELS = 6

export const tooltip = createElement('div', { class: 'tooltip', role: 'tooltip', 'aria-live': 'polite', hidden: '' })

/** Positions it above `anchor`, which is in viewport coordinates, or below if it does not fit there. */
export function showTooltip(anchor: Pick<DOMRect, 'left' | 'right' | 'top' | 'bottom'>, ...content: Child[]): void {
  tooltip.replaceChildren(...content.filter((child) => child !== false && child !== undefined))
  tooltip.hidden = false
  const { offsetWidth: width, offsetHeight: height } = tooltip
  const { clientWidth, clientHeight } = document.documentElement
  const clamp = (value: number, max: number) =>
    Math.max(VIEWPORT_MARGIN_PIXELS, Math.min(value, max - VIEWPORT_MARGIN_PIXELS))
  const above = anchor.top - GAP_PIXELS - height
  const left = clamp((anchor.left + anchor.right - width) / 2, clientWidth - width)
  const top = clamp(above >= VIEWPORT_MARGIN_PIXELS ? above : anchor.bottom + GAP_PIXELS, clientHeight - height)
  setStyles(tooltip, { left: `${left + scrollX}px`, top: `${top + scrollY}px` })
}

export function hideTooltip(): void {
  tooltip.hidden = true
}

/** Shows `text` while `node` has the pointer or the keyboard focus. */
export function attachTooltip(node: Element, text: string): void {
  const show = () => showTooltip(node.getBoundingClientRect(), text)
  for (const type of ['pointerenter', 'focus']) node.addEventListener(type, show)
  for (const type of ['pointerleave', 'blur']) node.addEventListener(type, hideTooltip)
}

addEventListener('keydown', ({ key }) => key === 'Escape' && hideTooltip())
