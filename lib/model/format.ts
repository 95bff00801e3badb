// The report page bundles this module, so it must not import Node's APIs.

import type { Library, WorkName } from './finding'

/** Avoids `Intl`, whose first use blocks the event loop for milliseconds. */
export const formatCount = (count: number): string => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',')

export const pluralize = (count: number, one: string, many = `${one}s`): string =>
  `${formatCount(count)} ${count === 1 ? one : many}`

export const formatMs = (ms: number): string =>
  ms >= 10_000 ? `${Math.round(ms / 1000)} s` : `${ms >= 10 ? Math.round(ms) : Number(ms.toPrecision(2))} ms`

export const formatMegabytes = (bytes: number): string => `${formatCount(bytes / 2 ** 20)} MB`

/** `GET /users/:id`, `POST /graphql "Feed"` or `job "export"`: the same in a log line, a terminal and the report page. */
export function formatWork({ method, route, operation }: WorkName): string {
  const base = method === undefined ? 'job' : `${method} ${route ?? '(no route)'}`
  return operation === undefined ? base : `${base} ${JSON.stringify(operation)}`
}

/** `lodash (cloneDeep, hot function baseClone)`, without the parts that are unknown. */
export function formatLibrary({ package: name, function: entry, hotFunction }: Library): string {
  const details = [entry, hotFunction && `hot function ${hotFunction}`].filter(Boolean).join(', ')
  return details === '' ? name : `${name} (${details})`
}

export const formatPercent = (share: number): string => `${Number((share * 100).toPrecision(share < 0.1 ? 2 : 3))}%`
