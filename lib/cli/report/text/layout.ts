// The building blocks of the text report.
import { formatCount } from '../../../model/format'
import type { Line } from '../../terminal'

/** For each list: more rows would scroll the first, which matter most, off the screen. */
export const MAX_ROWS = 10

export type Field = [label: string, value: string | undefined]

export const renderHeading = (title: string, subtitle: string): Line[] => [
  [],
  [
    ['bold', title],
    ['dim', `, ${subtitle}`]
  ]
]

export const renderLabel = (label: string): Line[number] => ['dim', `     ${label.padEnd(9)}`]

/** Fields without a value are omitted. */
export const renderFields = (fields: Field[]): Line[] =>
  fields.flatMap(([label, value]) => (value ? [[renderLabel(label), value]] : []))

export const renderOmittedCount = (rowCount: number): Line[] =>
  rowCount > MAX_ROWS ? [[], [['dim', `  And ${formatCount(rowCount - MAX_ROWS)} more: see --html or --json.`]]] : []
