export type Child = Node | string | false | undefined

/** Strings become text nodes, so nothing from a log is ever parsed as HTML. */
export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string>,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag)
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value)
  node.append(...children.filter((child) => child !== false && child !== undefined))
  return node
}

/** The page's policy forbids `style` attributes, but not this. */
export function setStyles<Node extends HTMLElement>(node: Node, properties: Record<string, string>): Node {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(name, value)
  return node
}

export const toPercent = (share: number) => `${share * 100}%`

export interface Column<Row> {
  title: string
  class?: string
  cell(row: Row): Child | Child[]
}

export function renderTableHead<Row>(columns: Column<Row>[]): HTMLElement {
  const headings = columns.map((column) =>
    createElement('th', { scope: 'col', class: column.class ?? '' }, column.title)
  )
  return createElement('thead', {}, createElement('tr', {}, ...headings))
}

export function renderTableRow<Row>(columns: Column<Row>[], row: Row): HTMLElement {
  const cells = columns.map((column) =>
    createElement('td', { class: column.class ?? '', 'data-title': column.title }, ...[column.cell(row)].flat())
  )
  return createElement('tr', {}, ...cells)
}

export function renderTable<Row>(columns: Column<Row>[], rows: Row[]): HTMLElement {
  const body = createElement('tbody', {}, ...rows.map((row) => renderTableRow(columns, row)))
  return createElement('table', { class: 'records' }, renderTableHead(columns), body)
}

export function renderSection(title: string, subtitle: string, ...content: Child[]): HTMLElement {
  return createElement(
    'section',
    {},
    createElement('h2', {}, title, ' ', createElement('small', {}, subtitle)),
    ...content
  )
}

/** Calls back once the node is laid out, and again whenever its width changes. */
export function observeWidth(node: HTMLElement, callback: (width: number) => void): void {
  let width = 0
  new ResizeObserver(() => {
    if (node.clientWidth === width || node.clientWidth === 0) return
    width = node.clientWidth
    // Drawing changes the node's height, which an observer may not do while it runs.
    requestAnimationFrame(() => callback(width))
  }).observe(node)
}
