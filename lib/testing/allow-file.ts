import { resolve } from 'node:path'
import { type AllowRule, checkAllowRules } from '../model/allow-rule'
import { LoopwatchError } from '../model/errors'
import { describeFileError, readJsonFile } from './json-file'

/** Reads a JSON array of allow rules. A relative `path` is resolved against the working directory. */
export function readAllowFile(path: string): AllowRule[] {
  const file = resolve(path)
  try {
    const content = readJsonFile(file)
    if (content === undefined) throw new Error('it does not exist')
    return checkAllowRules(content, 'allow')
  } catch (error) {
    throw new LoopwatchError('LOOPWATCH_ERR_ALLOW_FILE', file, describeFileError(error))
  }
}
