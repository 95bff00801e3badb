import { validateHeaderName, validateHeaderValue } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Command, parseArguments } from '../arguments'
import { CliError, UsageError } from '../errors'
import { type FetchFailure, parseSocketPath } from '../socket-client'
import { isInteractive } from '../terminal'
import { fetchSnapshot, type Target } from './fetch-snapshot'
import { PlainView } from './plain-view'
import { ScreenView } from './screen-view'
import type { View } from './view'

const help = `Usage: fastify-loopwatch top <url> [options]
       fastify-loopwatch top --socket <path> [options]

Shows live counters from a route of yours that returns app.loopwatch.snapshot(),
or from the app's diagnostics socket.
Without a terminal it prints a line for each poll. Press q to quit.

Options:
  --socket <path>        The app's diagnostics socket, instead of a URL
  -H, --header <header>  Send "Name: value" with each request; may be repeated
  --interval <seconds>   Time between polls (default 1)
  --once                 Print one poll as plain lines, and exit
  -h, --help             Show this help

Example:
  fastify-loopwatch top http://localhost:3000/loopwatch -H "Authorization: Bearer $TOKEN"`

/** A response that takes longer than this is shown as an outage. */
const OUTAGE_THRESHOLD_MS = 1000

async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArguments(args, {
    header: { type: 'string', short: 'H', multiple: true, default: [] },
    socket: { type: 'string' },
    interval: { type: 'string', default: '1' },
    once: { type: 'boolean' }
  })
  const target = parseTarget(positionals, values.header, values.socket)
  const intervalMs = parseIntervalMs(values.interval)
  if (values.once) {
    const result = await fetchSnapshot(target)
    if ('reason' in result) throw createFetchError(target, result)
    return new PlainView().showSnapshot(result)
  }
  if (!isInteractive(process.stdout)) return pollSnapshots(target, intervalMs, new PlainView())
  const screen = new ScreenView(formatAddress(target))
  return pollSnapshots(target, intervalMs, screen).finally(() => screen.close())
}

/** Keeps one request open at a time, so that watching never adds to a stuck server's queue. */
async function pollSnapshots(target: Target, intervalMs: number, view: View): Promise<never> {
  let hasResponded = false
  let outageStartTime: number | undefined
  let reason: string | undefined
  for (; ; await sleep(intervalMs)) {
    const since = (outageStartTime ??= performance.now())
    const showOutage = () => view.showOutage({ forMs: performance.now() - since, reason })
    const ticker = setInterval(showOutage, Math.max(OUTAGE_THRESHOLD_MS, intervalMs))
    const result = await fetchSnapshot(target)
    clearInterval(ticker)
    if ('reason' in result) {
      // At the start this is a wrong URL or header, which a retry cannot fix. Later it is a restart.
      if (!hasResponded && !result.isOverload) throw createFetchError(target, result)
      reason = result.reason
      showOutage()
    } else {
      hasResponded = true
      outageStartTime = reason = undefined
      view.showSnapshot(result)
    }
  }
}

/** Leaves out the password and the query, which may hold a token. */
const formatAddress = (target: Target) =>
  'url' in target ? target.url.origin + target.url.pathname : target.socketPath

const createFetchError = (target: Target, { reason }: FetchFailure) =>
  new CliError(`No snapshot from ${formatAddress(target)}: ${reason}.`)

function parseTarget(addresses: string[], headers: string[], socketPath: string | undefined): Target {
  if (socketPath === undefined)
    return { url: parseUrl(addresses), headers: Object.fromEntries(headers.map(parseHeader)) }
  if (addresses.length + headers.length > 0) throw new UsageError('--socket cannot be combined with a URL or --header.')
  return { socketPath: parseSocketPath(socketPath) }
}

function parseUrl([address = '', ...others]: string[]): URL {
  const url = URL.canParse(address) ? new URL(address) : undefined
  if (url && /^https?:$/.test(url.protocol) && others.length === 0) return url
  throw new UsageError(
    'Give one URL that begins with http:// or https://, such as http://localhost:3000/loopwatch, or --socket.'
  )
}

function parseHeader(header: string): [name: string, value: string] {
  const [, name = '', value = ''] = /^([^:]*):(.*)$/s.exec(header) ?? []
  try {
    validateHeaderName(name)
    validateHeaderValue(name, value)
  } catch {
    // The header is not repeated here, because it is most likely a secret.
    throw new UsageError('--header must be "Name: value", on one line and in Latin-1.')
  }
  return [name.toLowerCase(), value.trim()]
}

function parseIntervalMs(value: string): number {
  const seconds = Number(value)
  if (seconds >= 0.1 && seconds <= 3600) return seconds * 1000
  throw new UsageError(`--interval must be a number of seconds from 0.1 to 3600, but is "${value}".`)
}

export const top: Command = { help, run }
