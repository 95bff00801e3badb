// Reports problems to GitHub Actions, as line annotations and in the job summary.

import { appendFileSync, statSync } from 'node:fs'
import { runSafely } from '../instrumentation/failure'
import { getRelativePath } from '../model/paths'
import type { Problem, Problems } from './problems'
import { describeProblem, escapeLine, formatDetails } from './report'

/** GitHub displays ten errors per step and silently drops the rest. The tenth is reserved for `LIMIT_NOTE`. */
const MAX_ANNOTATIONS = 9
/** GitHub rejects a step summary larger than 1 MiB. */
const MAX_SUMMARY_BYTES = 900_000
const LIMIT_NOTE =
  '::error title=fastify-loopwatch::There are more problems than GitHub shows as annotations. See the summary of the job, or its log.'

const percentEncode = (text: string, special: RegExp) => text.replace(special, encodeURIComponent)

function formatAnnotation(problem: Problem, workspace: string): string {
  const { work, finding } = problem
  const location = finding.origin && {
    file: getRelativePath(workspace, finding.origin.file),
    line: String(finding.origin.line)
  }
  const properties = Object.entries({ ...location, title: `fastify-loopwatch: ${work}` }).map(
    ([name, value]) => `${name}=${percentEncode(escapeLine(value), /[%:,]/g)}`
  )
  const message = [`${work} ${describeProblem(problem)}.`, ...formatDetails(problem, 'strict')]
    .map(escapeLine)
    .join('\n')
  return `::error ${properties.join(',')}::${percentEncode(message, /[%\n]/g)}`
}

/** Emits at most one annotation per source line, regardless of how many routes and tests reach it. */
export class Annotations {
  readonly #locations = new Set<string>()

  /** Returns workflow commands for the problems whose line has no annotation yet. */
  formatNew(problems: Problems, workspace: string): string[] {
    return problems.toSortedArray().flatMap((problem) => {
      const { origin } = problem.finding
      const location = origin === undefined ? problem.work : `${origin.file}:${origin.line}`
      if (this.#locations.has(location) || this.#locations.size > MAX_ANNOTATIONS) return []
      this.#locations.add(location)
      return this.#locations.size > MAX_ANNOTATIONS ? LIMIT_NOTE : formatAnnotation(problem, workspace)
    })
  }
}

/** Indents `report` as a code block, so that it is not parsed as Markdown. */
function appendJobSummary(file: string, report: string): void {
  const text = `\n${report.replace(/^/gm, '    ')}\n`
  const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0
  if (size + Buffer.byteLength(text) <= MAX_SUMMARY_BYTES) appendFileSync(file, text)
}

const annotations = new Annotations()

/** Returns the lines to print: none outside GitHub Actions. */
export function reportToGitHub(problems: Problems, report: string, env: NodeJS.ProcessEnv): string[] {
  const { GITHUB_ACTIONS, GITHUB_STEP_SUMMARY, GITHUB_WORKSPACE = process.cwd() } = env
  if (GITHUB_ACTIONS !== 'true') return []
  if (GITHUB_STEP_SUMMARY) runSafely(() => appendJobSummary(GITHUB_STEP_SUMMARY, report))
  return annotations.formatNew(problems, GITHUB_WORKSPACE)
}
