// Where this package and the app's files lie.

import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path'
import { memoize } from './memoize'

/** The directory of our built files, ending in a separator. Absent when a bundler has moved us into the app's file. */
export const PACKAGE_DIRECTORY =
  typeof __dirname === 'string' && existsSync(join(__dirname, '../watchdog/timekeeper.js'))
    ? dirname(__dirname) + sep
    : undefined

/** The directory of the script that Node was started with. */
function findEntryDirectory(): string | undefined {
  try {
    return dirname(createRequire(join(process.cwd(), 'index.js')).resolve(process.argv[1] as string))
  } catch {
    return undefined
  }
}

/** A watchdog thread has a script of its own, so it is told the app's. */
export const entry = { directory: findEntryDirectory() }

const MAX_FILES = 1000

function isProjectRoot(directory: string): boolean {
  try {
    return directory === entry.directory || existsSync(join(directory, 'package.json'))
  } catch {
    // The permission model forbids the look.
    return true
  }
}

/** A file's path inside its project, such as `users/index.js`: the same wherever the project is deployed. */
export const getProjectPath = memoize((file: string): string => {
  for (
    let directory = dirname(file);
    isAbsolute(directory) && directory !== dirname(directory);
    directory = dirname(directory)
  ) {
    if (isProjectRoot(directory)) return relative(directory, file).replaceAll(sep, '/')
  }
  return basename(file.replaceAll('\\', '/'))
}, MAX_FILES)

/** A path for people to read: from `directory` if the file is inside it. */
export function getRelativePath(directory: string, file: string): string {
  const near = isAbsolute(file) ? relative(directory, file) : file
  return near.startsWith('..') ? file : near.replaceAll(sep, '/')
}
