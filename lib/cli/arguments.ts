import { type ParseArgsOptionsConfig, parseArgs } from 'node:util'
import { UsageError } from './errors'

export interface Command {
  help: string
  run(args: string[]): Promise<void>
}

export function parseArguments<const Options extends ParseArgsOptionsConfig>(args: string[], options: Options) {
  try {
    return parseArgs({ args, options, allowPositionals: true })
  } catch (error) {
    // What follows the first sentence is advice on parseArgs's own syntax.
    throw new UsageError(`${(error as Error).message.split(/\.(?:\s|$)/)[0]}.`)
  }
}
