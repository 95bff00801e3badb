import { getSystemErrorMap } from 'node:util'

/** A failure that the user can act on: shown as one message, with no stack. */
export class CliError extends Error {
  readonly exitCode: number = 1
}

/** The command line itself is wrong. */
export class UsageError extends CliError {
  override readonly exitCode = 2
}

/** The system's description of the error code, such as "no such file or directory". */
export function getErrorReason(error: unknown): string {
  const { code, message } = error as NodeJS.ErrnoException
  return [...getSystemErrorMap().values()].find(([name]) => name === code)?.[1] ?? message
}
