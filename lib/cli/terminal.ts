import { styleText } from 'node:util'
import { escapeUnprintable } from '../model/printable'

export type Style = 'bold' | 'dim' | 'red' | 'yellow' | 'green' | 'cyan'
export type Span = string | [Style, string]
/** Everything reaches the terminal as lines of spans, so that `render` is the one place that must escape. */
export type Line = Span[]

export function isInteractive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== 'dumb'
}

function supportsColor(stream: NodeJS.WriteStream): boolean {
  const { NO_COLOR, FORCE_COLOR } = process.env
  if (NO_COLOR) return false
  return FORCE_COLOR ? FORCE_COLOR !== '0' : isInteractive(stream)
}

const getSpanText = (span: Span) => escapeUnprintable(typeof span === 'string' ? span : span[1])

export function renderLine(line: Line, stream: NodeJS.WriteStream): string {
  const colored = supportsColor(stream)
  const renderSpan = (span: Span) =>
    colored && typeof span !== 'string'
      ? styleText(span[0], getSpanText(span), { validateStream: false })
      : getSpanText(span)
  return line.map(renderSpan).join('').trimEnd()
}

const createPrinter =
  (name: 'stdout' | 'stderr') =>
  (...lines: Line[]) => {
    process[name].write(lines.map((line) => `${renderLine(line, process[name])}\n`).join(''))
  }

export const print = createPrinter('stdout')
export const printError = createPrinter('stderr')

/** Ends a line that is longer than `width` characters with an ellipsis. */
export function truncateLine(line: Line, width: number): Line {
  if (line.map(getSpanText).join('').trimEnd().length <= width) return line
  let remainingWidth = width - 1
  const kept = line.map((span): Span => {
    const text = getSpanText(span).slice(0, remainingWidth)
    remainingWidth -= text.length
    return typeof span === 'string' ? text : [span[0], text]
  })
  return [...kept, '…']
}

/** Pads cells into columns. `alignment` has an `l` or an `r` for each column. */
export function alignColumns(alignment: string, rows: Span[][]): Line[] {
  const widths = Array.from(alignment, (_, column) =>
    Math.max(...rows.map((row) => getSpanText(row[column] ?? '').length))
  )
  return rows.map((row) =>
    row.flatMap((cell, column) => {
      const padding = ' '.repeat((widths[column] ?? 0) - getSpanText(cell).length)
      return alignment[column] === 'r' ? ['  ', padding, cell] : ['  ', cell, padding]
    })
  )
}
