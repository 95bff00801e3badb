import { type AllowRule, checkAllowRules } from '../model/allow-rule'
import {
  checkBoolean,
  checkText,
  createDurationCheck,
  createObjectCheck,
  readEnvBoolean,
  readEnvNumber
} from '../model/validate'
import { readAllowFile } from './allow-file'

export interface GuardOptions {
  /** The CPU time that a request may use without yielding. Default: the route's `thresholdMs`, or 50. */
  budgetMs?: number
  /** Findings to ignore, in addition to the plugin's `allow` and the rules in `LOOPWATCH_ALLOW_FILE`. */
  allow?: AllowRule[]
  /** The file of known findings. Default: `loopwatch-baseline.json`, if there is one. */
  baseline?: string
  /** Count module loading toward the budget. Default: false. */
  countModuleLoading?: boolean
}

export interface GuardSettings extends GuardOptions {
  updatesBaseline: boolean
}

export const DEFAULT_BUDGET_MS = 50

const checkBudget = createDurationCheck(1)
const checkOptions = createObjectCheck<GuardOptions>({
  budgetMs: checkBudget,
  allow: checkAllowRules,
  baseline: checkText,
  countModuleLoading: checkBoolean
})

/** `options` override `env`, except that allow rules are concatenated. */
export function resolveSettings(env: NodeJS.ProcessEnv, options: unknown = {}): GuardSettings {
  const { allow = [], ...overrides } = checkOptions(options, '')
  return {
    allow: env.LOOPWATCH_ALLOW_FILE ? [...allow, ...readAllowFile(env.LOOPWATCH_ALLOW_FILE)] : allow,
    budgetMs: readEnvNumber(env, 'LOOPWATCH_BUDGET_MS', checkBudget),
    baseline: env.LOOPWATCH_BASELINE || undefined,
    countModuleLoading: readEnvBoolean(env, 'LOOPWATCH_COUNT_MODULE_LOADING'),
    updatesBaseline: readEnvBoolean(env, 'LOOPWATCH_UPDATE_BASELINE') ?? false,
    ...overrides
  }
}
