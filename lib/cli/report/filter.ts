import { getAttributedWork, type WorkName } from '../../model/finding'
import { formatWork } from '../../model/format'
import { UsageError } from '../errors'
import type { Filter } from './model'
import type { Occurrences } from './occurrences'

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }
const RELATIVE_TIME = /^(\d{1,5})([smhd])$/
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/

export function parseFilter(options: Partial<Record<keyof Filter, string>>, now: number): Filter {
  const since = parseTime('--since', options.since, now)
  const until = parseTime('--until', options.until, now)
  if ((since ?? -Infinity) >= (until ?? Infinity)) throw new UsageError('--since must be earlier than --until.')
  return { since, until, route: options.route }
}

function parseTime(option: string, value: string | undefined, now: number): number | undefined {
  if (value === undefined) return undefined
  const [, amount, unit = ''] = RELATIVE_TIME.exec(value) ?? []
  if (amount) return now - Number(amount) * (UNIT_MS[unit] ?? 0)

  const [, day = '', clock = '00:00', zone = 'Z'] = ISO_TIME.exec(value) ?? []
  const time = Date.parse(`${day}T${clock}${zone}`)
  // Date.parse rolls 30 February over into March.
  if (day && !Number.isNaN(time) && new Date(day).toISOString().startsWith(day)) return time
  throw new UsageError(`${option} must be a time such as 2027-01-31T14:30Z or an age such as 2h, but is "${value}".`)
}

/** A route's name matches all its operations. */
const getFilterNames = ({ method, route, operation }: WorkName) =>
  method === undefined && operation === undefined
    ? []
    : [route, operation, method && formatWork({ method, route }), formatWork({ method, route, operation })]

export const matchesWorkName = ({ route }: Filter, name: WorkName) =>
  route === undefined || getFilterNames(name).includes(route)

export const matchesRoute = (filter: Filter, record: Occurrences['record']) =>
  filter.route === undefined ||
  [getAttributedWork(record), ...(record.routes ?? [])].some((name) => matchesWorkName(filter, name))
