import { createElement } from './dom'

const CONFIRM_MS = 1500

/** Shows an id, and copies it when pressed. Where the browser forbids that, it stays selected for Ctrl+C. */
export function renderCopyButton(id: string): HTMLElement {
  const text = createElement('code', { class: 'id' }, id)
  const status = createElement('span', { class: 'copied', role: 'status' })
  const button = createElement('button', { type: 'button', class: 'copy', 'aria-label': `Copy ${id}` }, text)
  const copy = async () => {
    getSelection()?.selectAllChildren(text)
    try {
      await navigator.clipboard.writeText(id)
      status.textContent = 'Copied'
    } catch {
      status.textContent = 'Selected'
    }
    setTimeout(() => status.replaceChildren(), CONFIRM_MS)
  }
  button.addEventListener('click', () => void copy())
  return createElement('span', { class: 'copyable' }, button, status)
}
