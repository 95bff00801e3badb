#!/usr/bin/env node
import type { Command } from './arguments'
import { CliError, UsageError } from './errors'
import { profile } from './profile/command'
import { report } from './report/command'
import { printError } from './terminal'
import { top } from './top/command'

const COMMANDS = new Map<string, Command>(Object.entries({ report, top, profile }))

const HELP = `Usage: fastify-loopwatch <command> [options]

Commands:
  report [files]  Rank the problems in a log: what to fix first
  top <url>       Show live counters from a route that returns snapshot(), or from --socket
  profile         Capture a CPU profile by route from --socket

Options:
  -h, --help      Show this help, or that of a command
  -v, --version   Show the version

Exit codes: 0 done, 1 failed or --fail-on was met, 2 wrong usage. NO_COLOR turns colours off.`

const isHelpFlag = (arg: string) => arg === '--help' || arg === '-h'

async function main([name, ...args]: string[]): Promise<void> {
  if (name === undefined) throw new UsageError('Name a command: report, top or profile.')
  if (isHelpFlag(name)) return console.log(HELP)
  if (name === '--version' || name === '-v') return console.log(require('../../package.json').version)
  const command = COMMANDS.get(name)
  if (!command) throw new UsageError(`Unknown command "${name}". The commands are report, top and profile.`)
  if (args.some(isHelpFlag)) return console.log(command.help)
  await command.run(args)
}

// A reader that closes the pipe early, such as `head`, is not an error.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error
  process.exit()
})

main(process.argv.slice(2)).catch((error: unknown) => {
  if (!(error instanceof CliError)) throw error
  printError([['red', 'fastify-loopwatch: '], error.message])
  if (error instanceof UsageError) printError(['Add --help to see the usage.'])
  process.exitCode = error.exitCode
})
