import type { AllowRule } from '../model/allow-rule'
import type { Finding, Frame } from '../model/finding'
import { formatWork } from '../model/format'
import { ANONYMOUS, getPackageName, isAppFrame } from '../model/frames'
import { getShare } from '../model/math'
import { getProjectPath } from '../model/paths'

const toSlashes = (path: string) => `/${path.replaceAll('\\', '/').replace(/^\.?\//, '')}`

/** V8 names a function after what it was assigned to, as in `exports.load`. */
const isNamed = (name: string | undefined, expected: string) =>
  name === expected || name?.endsWith(`.${expected}`) === true

/** Between the call and the app's code. */
function isInPackage(stack: Frame[], name: string): boolean {
  const appDepth = stack.findIndex(isAppFrame)
  return stack.slice(0, appDepth < 0 ? undefined : appDepth).some((frame) => getPackageName(frame) === name)
}

function matchesRule(rule: AllowRule, { request, operation, call, library, stack = [] }: Finding): boolean {
  const { route, file, function: name } = rule
  return (
    (route === undefined || route === request?.route || (request !== undefined && route === formatWork(request))) &&
    (rule.operation === undefined || rule.operation === operation) &&
    (rule.call === undefined || isNamed(call, rule.call)) &&
    (name === undefined || stack.some((frame) => isNamed(frame.function, name))) &&
    (file === undefined ||
      stack.some((frame) => isAppFrame(frame) && toSlashes(frame.file).endsWith(toSlashes(file)))) &&
    (rule.package === undefined || rule.package === library?.package || isInPackage(stack, rule.package))
  )
}

export const isAllowed = (finding: Finding, rules: readonly AllowRule[]): boolean =>
  rules.some((rule) => matchesRule(rule, finding))

/** The package that made a call: the first one that the app's code entered, or the innermost when no such code ran. */
export function getCallingPackage({ stack = [] }: Finding): string | undefined {
  const appDepth = stack.findIndex(isAppFrame)
  const packages = (appDepth < 0 ? stack : stack.slice(0, appDepth).reverse()).map(getPackageName)
  return packages.find((name) => name !== undefined)
}

/** Outside its handler a request may have its operation in one run and not yet in the next. */
export const getStableOperation = ({ request, operation }: Finding): string | undefined =>
  request === undefined || !['parsing', 'validation', 'hook'].includes(request.phase) ? operation : undefined

/** A library with less of a block's time may not be named in the next run. */
const STABLE_SHARE = 0.6

function getStablePackage(finding: Finding): string | undefined {
  const { kind, origin, library, hotspots = [] } = finding
  if (kind === 'sync-io') return getCallingPackage(finding)
  if (library === undefined || origin === undefined) return library?.package
  return getShare(hotspots, ({ stack }) => isInPackage(stack, library.package)) > STABLE_SHARE
    ? library.package
    : undefined
}

/** The narrowest rule that allows this finding, and still does in the next run and when lines move. */
export function createAllowRule(finding: Finding): AllowRule {
  const { kind, request, call, origin } = finding
  const isWorkKnown = !request?.uncertain || origin === undefined
  const rule = {
    ...(isWorkKnown && { route: request && formatWork(request), operation: getStableOperation(finding) }),
    // The call that a block spent most time in can differ from run to run.
    call: kind === 'sync-io' ? call : undefined,
    package: getStablePackage(finding),
    file: origin && getProjectPath(origin.file),
    function: origin?.function === ANONYMOUS ? undefined : origin?.function
  }
  return Object.fromEntries(Object.entries(rule).filter(([, value]) => value !== undefined))
}
