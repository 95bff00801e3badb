// Selects the advice that fits a finding's evidence.

import { CAUSES } from '../model/causes'
import type { Finding, Frame, Hotspot } from '../model/finding'
import { getPackageName, isAppFrame, isLoaderFrame } from '../model/frames'
import { getShare } from '../model/math'
import { formatStackText, getActivity, getRepresentativeStack, type StackEvidence } from './activity'
import { ADVICE_RULES, type AdviceEvidence, type AdviceRule, BLOCKING_CAUSES, type Matcher } from './advice-rules'
import { getAsyncEquivalent } from './async-equivalents'

export type AdviceSubject = StackEvidence & Pick<Finding, 'kind' | 'cause' | 'call' | 'request' | 'origin' | 'heap'>

/** Their callbacks run in the context that opened the connection, unless the pool is watched. */
const POOLED_DRIVER = /^(pg|pg-pool|pg-protocol|mysql2)$/

/** The frames inside the app's innermost one. Those outside it only led to the app's code. */
function getCalleeFrames(stack: Frame[]): Frame[] {
  const appDepth = stack.findIndex(isAppFrame)
  return appDepth < 0 ? stack : stack.slice(0, appDepth)
}

/** The package that called `require()`. The stack must reach the app, or that package may itself be the loaded module. */
function findLoadingPackage(stack: Frame[]): string | undefined {
  const loaderDepth = stack.findLastIndex(isLoaderFrame)
  const [caller, ...outerFrames] = stack.slice(loaderDepth + 1)
  return loaderDepth >= 0 && caller && outerFrames.some(isAppFrame) ? getPackageName(caller) : undefined
}

/** Whether most of the time went to one source line. */
function hasSingleHotLine(hotspots: Hotspot[] = []): boolean {
  const hotFrame = hotspots[0]?.stack[0]
  if (hotFrame === undefined) return true
  const isAtHotLine = ({ stack: [frame] }: Hotspot) => frame?.file === hotFrame.file && frame.line === hotFrame.line
  return getShare(hotspots, isAtHotLine) > 0.5
}

function hasRequestBody({ request }: AdviceSubject): boolean {
  if (request === undefined || request.method === 'GET' || request.method === 'HEAD') return false
  return request.phase !== 'serialization' && request.phase !== 'after-reply'
}

function createEvidence(subject: AdviceSubject): AdviceEvidence {
  const { kind, cause, call = '', request, origin, library, stack = [], hotspots, heap } = subject
  return {
    cause: cause ?? kind,
    call,
    asyncEquivalent: getAsyncEquivalent(call) ?? '',
    phase: request?.phase ?? '',
    library: library?.package ?? '',
    entry: library?.function ?? '',
    stack: formatStackText(library, getCalleeFrames(getRepresentativeStack(subject))),
    activity: getActivity(subject) ?? '',
    hasAppFrame: origin !== undefined && !origin.approximate,
    hasOrigin: origin !== undefined,
    hasBody: hasRequestBody(subject),
    hasSingleHotLine: hasSingleHotLine(hotspots),
    hasRequest: request !== undefined && !request.uncertain,
    loadingPackage: findLoadingPackage(stack) ?? '',
    heap
  }
}

const matchesValue = (matcher: Matcher, value: unknown): boolean =>
  matcher instanceof RegExp ? matcher.test(String(value)) : [matcher].flat().some((expected) => expected === value)

const matchesRule = ({ when }: AdviceRule, evidence: AdviceEvidence): boolean =>
  Object.entries({ cause: BLOCKING_CAUSES, ...when }).every(([key, matcher]) =>
    matchesValue(matcher, evidence[key as keyof AdviceEvidence])
  )

function isInUnwatchedPool({ request, stack = [] }: AdviceSubject): boolean {
  return request?.uncertain === true && stack.some((frame) => POOLED_DRIVER.test(getPackageName(frame) ?? ''))
}

export function getAdvice(subject: AdviceSubject): string {
  const evidence = createEvidence(subject)
  const { advice } = ADVICE_RULES.find((rule) => matchesRule(rule, evidence)) ?? CAUSES[subject.cause ?? 'cpu']
  const text = typeof advice === 'string' ? advice : advice(evidence)
  return isInUnwatchedPool(subject)
    ? `${text} To identify the request, pass the database pool to app.loopwatch.watchPool().`
    : text
}
