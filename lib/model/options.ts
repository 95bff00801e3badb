import type { FastifyRequest } from 'fastify'
import type { DescribedAlert } from './alert'
import { type AlertOptions, checkAlertOptions } from './alert-options'
import { type AllowRule, checkAllowRules } from './allow-rule'
import type { Finding } from './finding'
import { checkLogLevel, type LogLevel } from './log-level'
import { isIntendedOption } from './near-miss'
import { checkProtectOptions, type ProtectOptions } from './protect-options'
import { checkRegistry, type PrometheusRegistry } from './registry'
import {
  allowFalse,
  checkBoolean,
  createCheck,
  createDurationCheck,
  createFunctionCheck,
  createObjectCheck,
  readEnvBoolean,
  readEnvNumber
} from './validate'

// oxlint-disable-next-line typescript/no-explicit-any -- It serves every route, so no one schema types these.
type OperationRequest = FastifyRequest<{ Body: any; Params: any; Querystring: any }>

/** What a route can set for itself, under `config.loopwatch`. */
export interface LoopwatchRouteOptions {
  /** Longer work without a turn of the loop is a block. Default: 50. */
  thresholdMs?: number
  /** `false` keeps this route's requests from ever being held or rejected. */
  protect?: boolean
}

export interface LoopwatchOptions extends Omit<LoopwatchRouteOptions, 'protect'> {
  /** A longer block is reported while it still lasts. Default: 2000. */
  hangMs?: number
  /** Sync calls to keep quiet about. A block or a hang is reported all the same. */
  allow?: AllowRule[]
  alerts?: AlertOptions
  /** How often to log a summary of the loop's use, or `false`. At least 1000. Default: 60000. */
  summaryIntervalMs?: number | false
  /** Names the work of a route that serves many kinds, such as a GraphQL operation. */
  operation?: (request: OperationRequest) => string | null | undefined
  /** Paces a route that stalls the loop, so that the others are still served. Default: false. */
  protect?: ProtectOptions
  /** Gets every finding, never rate-limited. */
  onFinding?: (finding: Finding) => unknown
  onAlert?: (alert: DescribedAlert) => unknown
  /** The level of the plugin's own lines, whatever the logger's. Findings and alerts are logged at `warn`. */
  logLevel?: LogLevel
  /** A registry of @prometheus-io/client or prom-client, which gets the same metrics as OpenTelemetry. */
  prometheus?: PrometheusRegistry
  /** The path of a Unix socket for `top --socket` and `profile --socket`, or `false`. Default: false. */
  diagnosticsSocket?: string | false
  /** With `false`, nothing is watched, and every method is still safe to call. `LOOPWATCH_ENABLED=0` overrides it. */
  enabled?: boolean
}

/** What `configure()` takes. */
export type LoopwatchChanges = Omit<LoopwatchOptions, 'enabled' | 'prometheus' | 'diagnosticsSocket'>

export type Settings = LoopwatchOptions &
  Required<Pick<LoopwatchOptions, 'thresholdMs' | 'hangMs' | 'allow' | 'summaryIntervalMs'>>

export const DEFAULTS: Settings = { thresholdMs: 50, hangMs: 2000, allow: [], summaryIntervalMs: 60_000 }

const CHECKS = {
  thresholdMs: createDurationCheck(1),
  hangMs: createDurationCheck(100),
  allow: checkAllowRules,
  alerts: checkAlertOptions,
  summaryIntervalMs: allowFalse(createDurationCheck(1000)),
  operation: createFunctionCheck<NonNullable<LoopwatchOptions['operation']>>(),
  protect: checkProtectOptions,
  onFinding: createFunctionCheck<(finding: Finding) => unknown>(),
  onAlert: createFunctionCheck<(alert: DescribedAlert) => unknown>(),
  logLevel: checkLogLevel,
  prometheus: checkRegistry,
  diagnosticsSocket: allowFalse(
    createCheck<string>('a file path', (value) => typeof value === 'string' && value !== '' && !value.includes('\0'))
  ),
  enabled: checkBoolean
}

export const OPTION_NAMES = Object.keys(CHECKS)

export const checkOptions = (options: unknown): LoopwatchOptions =>
  createObjectCheck<LoopwatchOptions>(CHECKS)(options, '')

const checkRegistrationOnly = createCheck<never>('given at registration, not to configure()', () => false)

export const checkChanges = (changes: unknown): LoopwatchChanges =>
  createObjectCheck<LoopwatchOptions>({
    ...CHECKS,
    enabled: checkRegistrationOnly,
    prometheus: checkRegistrationOnly,
    diagnosticsSocket: checkRegistrationOnly
  })(changes, '')

const isGroup = (value: unknown): value is object => typeof value === 'object' && !Array.isArray(value)

/** In a group such as `alerts`, the settings that are not given stay too. */
export function applyChanges(settings: Settings, changes: LoopwatchChanges): Settings {
  const merged = Object.entries(changes).map(([name, value]: [string, unknown]) => {
    const before: unknown = settings[name as keyof Settings]
    return [name, isGroup(before) && isGroup(value) ? { ...before, ...value } : value]
  })
  return { ...settings, ...Object.fromEntries(merged) }
}

export const checkRouteOptions = (options: unknown = {}): LoopwatchRouteOptions =>
  createObjectCheck<LoopwatchRouteOptions>({ thresholdMs: CHECKS.thresholdMs, protect: checkBoolean })(
    options,
    'config.loopwatch'
  )

/** fastify-cli and @fastify/autoload pass the app's own options to every plugin, so only a near miss of ours is an error. */
export const removeForeignOptions = (given: object): object =>
  Object.fromEntries(
    Object.entries(given).filter((option) => Object.entries(CHECKS).some((ours) => isIntendedOption(option, ours)))
  )

export const ENV_OPTIONS = {
  LOOPWATCH_THRESHOLD_MS: 'thresholdMs',
  LOOPWATCH_HANG_MS: 'hangMs',
  LOOPWATCH_SUMMARY_INTERVAL_MS: 'summaryIntervalMs',
  LOOPWATCH_DIAGNOSTICS_SOCKET: 'diagnosticsSocket',
  LOOPWATCH_ENABLED: 'enabled'
} as const

function readEnvPath(env: NodeJS.ProcessEnv, variable: string): string | false | undefined {
  const path = env[variable] || undefined
  return path === 'false' || path === '0' ? false : path
}

/** `enabled` is there only to turn the plugin off. */
export function readEnvOptions(env: NodeJS.ProcessEnv): LoopwatchOptions {
  // The switch must work whatever else is wrong.
  if (readEnvBoolean(env, 'LOOPWATCH_ENABLED') === false) return { enabled: false }
  const options: LoopwatchOptions = {}
  for (const [variable, option] of Object.entries(ENV_OPTIONS)) {
    if (option === 'enabled') continue
    const value =
      option === 'diagnosticsSocket'
        ? readEnvPath(env, variable)
        : readEnvNumber<number | false>(env, variable, CHECKS[option])
    if (value !== undefined) Object.assign(options, { [option]: value })
  }
  return options
}
