// Formats problems for an assertion message or a process summary.

import { readFileSync } from 'node:fs'
import { inspect } from 'node:util'
import { createAllowRule, getCallingPackage } from '../analysis/allow'
import type { AllowRule } from '../model/allow-rule'
import type { Finding, Frame } from '../model/finding'
import { formatLibrary, formatMs, pluralize } from '../model/format'
import { ANONYMOUS, getPackageName, isNodeFrame } from '../model/frames'
import { getRelativePath } from '../model/paths'
import { escapeUnprintable } from '../model/printable'
import type { Baseline } from './baseline'
import { serializeEntry } from './baseline-file'
import type { Problem, Problems } from './problems'

const MAX_PROBLEMS_SHOWN = 50
const MAX_UNUSED_SHOWN = 3
const MAX_SOURCE_CHARS = 160

/** GitHub Actions parses `##[` anywhere in a line as a command. */
export const escapeLine = (line: string) => escapeUnprintable(line).replaceAll('##[', '##\\u005b')

function describeFinding(finding: Finding): string {
  const { kind, cause, call, library, pool, request, stack } = finding
  const duration = formatMs(finding.durationMs)
  if (kind === 'pool-leak') return `acquired a connection from pool "${pool?.name}" and did not release it`
  if (kind === 'pool-starvation') return `waited for pool "${pool?.name}" while holding one of its connections`
  if (kind === 'sync-io') {
    const caller = stack?.find((frame) => !isNodeFrame(frame))
    const packageSuffix = caller && getPackageName(caller) ? ` through ${getCallingPackage(finding)}` : ''
    return `${cause === 'sync-wait' ? 'waited in' : 'called'} ${call}${packageSuffix}, which is synchronous`
  }
  const callee = [call, library && formatLibrary(library)].filter((name) => name !== undefined).join(', through ')
  const inCallee = callee === '' ? '' : ` in ${callee}`
  if (cause === 'sync-wait') return `waited synchronously for ${duration}${inCallee}`
  const work = cause === 'module-load' ? ' loading a module' : cause === 'microtasks' ? ' in a chain of promises' : ''
  const phase = request === undefined || request.phase === 'handler' ? '' : ` (${request.phase})`
  return `used ${duration} of CPU${work}${inCallee} without yielding${phase}`
}

function readSourceLine({ file, line, column = 1 }: Frame): string[] {
  try {
    const text = readFileSync(file, 'utf8').split(/\r\n?|[\n\u2028\u2029]/)[line - 1] ?? ''
    // A minified file is one long line.
    const startIndex = column > MAX_SOURCE_CHARS ? column - MAX_SOURCE_CHARS / 2 : 0
    const code = text.slice(startIndex).trim().slice(0, MAX_SOURCE_CHARS).replaceAll('\t', ' ')
    return code === '' ? [] : [`${line} | ${code}`]
  } catch {
    return []
  }
}

export function describeProblem({ finding, count, grownFromMs }: Problem): string {
  const growth = grownFromMs === undefined ? '' : `, up from ${formatMs(grownFromMs)} in the baseline`
  return `${describeFinding(finding)}${growth}${count > 1 ? ` (${count} times)` : ''}`
}

function formatLocation({ origin, stack }: Finding): string[] {
  if (origin === undefined) return stack === undefined ? ['No stack was captured, so the line is unknown.'] : []
  const location = `${getRelativePath(process.cwd(), origin.file)}:${origin.line}`
  const name = origin.function === ANONYMOUS ? '' : `, in ${origin.function}`
  return origin.approximate ? [`near ${location}${name}`] : [`${location}${name}`, ...readSourceLine(origin)]
}

/** A rule with only a route would also allow every future problem of that route, so none is suggested. */
function createSpecificRule({ finding }: Problem): AllowRule | undefined {
  const rule = createAllowRule(finding)
  const isSpecific = (rule.call ?? rule.file ?? rule.package) !== undefined
  return isSpecific ? rule : undefined
}

/** Each guard suggests rules in the syntax of their destination. */
const RULE_FORMATS = {
  assertNoBlocking: {
    destination: 'assertNoBlocking(app, callback, { allow: [rule] })',
    formatRule: (rule: AllowRule) => inspect(rule, { breakLength: Infinity, compact: true })
  },
  strict: {
    destination: 'a JSON file, as [rule]. Set LOOPWATCH_ALLOW_FILE to its path',
    formatRule: (rule: AllowRule) => JSON.stringify(rule)
  }
}

type GuardKind = keyof typeof RULE_FORMATS

/** Returns the lines that follow a problem's location. */
export function formatDetails(problem: Problem, guard: GuardKind): string[] {
  const { finding, isUncertain, tests } = problem
  const [first] = tests
  const others = tests.size > 1 ? ` and ${pluralize(tests.size - 1, 'other')}` : ''
  const rule = createSpecificRule(problem)
  return [
    finding.origin?.approximate &&
      'The line is approximate: the time was spent in a native call made by it or by its callees.',
    isUncertain && `It ran in the context of ${problem.work}, but may belong to another request or job.`,
    first !== undefined && `Test: ${JSON.stringify(first.name)}${others}`,
    `Fix: ${finding.advice}`,
    rule !== undefined && `Or allow it: ${RULE_FORMATS[guard].formatRule(rule)}`
  ].filter((line) => typeof line === 'string')
}

const formatProblem = (problem: Problem, guard: GuardKind): string[] => [
  `  ${describeProblem(problem)}`,
  ...[...formatLocation(problem.finding), ...formatDetails(problem, guard)].map((line) => `    ${line}`)
]

export function formatReport(problems: Problems, guard: GuardKind): string {
  const all = problems.toSortedArray()
  const shown = all.slice(0, MAX_PROBLEMS_SHOWN)
  const lines = shown.flatMap((problem, index) => {
    const heading = problem.work === all[index - 1]?.work ? [] : ['', problem.work]
    return [...heading, ...formatProblem(problem, guard)]
  })
  const hiddenCount = all.length - shown.length + problems.overflowCount
  if (hiddenCount > 0) lines.push('', `And ${hiddenCount} more.`)
  lines.push('')
  if (shown.some(createSpecificRule)) lines.push(`A rule goes in ${RULE_FORMATS[guard].destination}.`)
  lines.push('To accept these problems, run once with LOOPWATCH_UPDATE_BASELINE=1 and commit the baseline.')
  return [`fastify-loopwatch found ${pluralize(all.length + problems.overflowCount, 'problem')}:`, ...lines]
    .map(escapeLine)
    .join('\n')
}

/** Returns the notes for the summary line of a passing run. Each unused entry is reported once. */
export function takeBaselineNotes(baseline: Baseline): string[] {
  const [file, unused] = [getRelativePath(process.cwd(), baseline.file), baseline.takeUnused()]
  const shown = unused.slice(0, MAX_UNUSED_SHOWN).map(serializeEntry).join(', ')
  const more = unused.length > MAX_UNUSED_SHOWN ? ` and ${unused.length - MAX_UNUSED_SHOWN} more` : ''
  return [
    unused.length > 0 && `Remove from ${file}, unless another test file needs it: ${shown}${more}.`,
    baseline.hasUnsizedBlocks && `${file} has block entries without "ms". LOOPWATCH_UPDATE_BASELINE=1 adds it.`
  ]
    .filter((note) => note !== false)
    .map(escapeLine)
}
