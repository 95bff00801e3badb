import { access, constants, stat, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import { type CpuProfile, isProfileDuration, MAX_PROFILE_MS, MIN_PROFILE_MS } from '../../model/cpu-profile'
import { pluralize } from '../../model/format'
import { type Command, parseArguments } from '../arguments'
import { CliError, getErrorReason, UsageError } from '../errors'
import { parseSocketPath, sendRequest } from '../socket-client'
import { print } from '../terminal'
import { showProgress } from './progress'

const help = `Usage: fastify-loopwatch profile --socket <path> [options]

Captures a CPU profile of a running app, grouped by route.
The app needs the diagnosticsSocket option or LOOPWATCH_DIAGNOSTICS_SOCKET.

Options:
  --socket <path>      The app's diagnostics socket
  --duration <time>    From 10ms to 60s (default 10s)
  -o, --output <file>  The file to write (default app.cpuprofile)
  -h, --help           Show this help

Example:
  fastify-loopwatch profile --socket /run/app/watch.sock --duration 10s --output app.cpuprofile`

/** A stall delays the response. */
const RESPONSE_TIMEOUT_MS = 60_000
const UNIT_MS = { ms: 1, s: 1000, m: 60_000 }

function parseDurationMs(value: string): number {
  const [, amount, unit = 's'] = /^(\d*\.?\d+)(ms|s|m)?$/.exec(value) ?? []
  const durationMs = Math.round(Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS])
  if (isProfileDuration(durationMs)) return durationMs
  throw new UsageError(`--duration must be from ${MIN_PROFILE_MS}ms to ${MAX_PROFILE_MS / 1000}s, but is "${value}".`)
}

async function checkWritable(file: string): Promise<void> {
  const stats = await stat(file).catch(() => undefined)
  if (stats?.isDirectory()) throw new Error('it is a directory')
  await access(stats ? file : dirname(file), constants.W_OK)
}

async function fetchProfile(path: string, durationMs: number): Promise<CpuProfile> {
  using _progress = showProgress(durationMs)
  const response = await sendRequest(path, { command: 'profile', durationMs }, durationMs + RESPONSE_TIMEOUT_MS)
  const cpuProfile = 'result' in response ? (response.result as CpuProfile | null) : undefined
  if (Array.isArray(cpuProfile?.samples)) return cpuProfile
  const reason = 'reason' in response ? response.reason : 'the response is not a profile'
  throw new CliError(`No profile from ${path}: ${reason}.`)
}

async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArguments(args, {
    socket: { type: 'string' },
    duration: { type: 'string', default: '10s' },
    output: { type: 'string', short: 'o', default: 'app.cpuprofile' }
  })
  if (positionals.length > 0) throw new UsageError(`Unexpected argument "${positionals[0]}". Use --socket <path>.`)
  const [path, durationMs] = [parseSocketPath(values.socket), parseDurationMs(values.duration)]
  const throwWriteError = (error: unknown) => {
    throw new CliError(`Cannot write ${values.output}: ${getErrorReason(error)}.`)
  }
  // Checked first, so that no profile is captured only to be lost.
  await checkWritable(values.output).catch(throwWriteError)
  const cpuProfile = await fetchProfile(path, durationMs)
  await writeFile(values.output, JSON.stringify(cpuProfile)).catch(throwWriteError)
  const sampleCount = pluralize(cpuProfile.samples.length, 'sample')
  print([`Wrote ${sampleCount} to ${values.output}. Open it in Chrome DevTools or speedscope.`])
}

export const profile: Command = { help, run }
