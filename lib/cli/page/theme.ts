import type { Problem } from '../report/model'
import { createElement } from './dom'

/** More colours than this cannot be told apart in a thin bar. */
export const COLORED_RANKS = 5

const root = document.documentElement
const changes = new EventTarget()

/** The name of a CSS variable. */
export function getColorVariable({ group, rank }: Pick<Problem, 'group' | 'rank'>): string {
  if (group !== 'stall') return `--${group}`
  return rank <= COLORED_RANKS ? `--rank-${rank}` : '--rest'
}

/** A canvas cannot read CSS variables by itself. */
export const resolveColor = (variable: string) => getComputedStyle(root).getPropertyValue(variable)

export const onThemeChange = (callback: () => void) => changes.addEventListener('change', callback)

/** Follows the system until it is pressed. */
export function renderThemeButton(): HTMLElement {
  const button = createElement('button', { type: 'button', class: 'theme' })
  const system = matchMedia('(prefers-color-scheme: dark)')
  const applyTheme = (dark: boolean) => {
    root.classList.toggle('dark', dark)
    button.textContent = dark ? 'Light theme' : 'Dark theme'
    changes.dispatchEvent(new Event('change'))
  }
  button.addEventListener('click', () => applyTheme(!root.classList.contains('dark')))
  system.addEventListener('change', () => applyTheme(system.matches))
  applyTheme(system.matches)
  return button
}
