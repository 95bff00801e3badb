import type { FastifyPluginAsync } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import type * as api from './fastify/api'
import { PLUGIN_METADATA } from './fastify/metadata'
import type * as alert from './model/alert'
import type * as allow from './model/allow-rule'
import type * as cpuProfile from './model/cpu-profile'
import type * as delay from './model/delay'
import type * as finding from './model/finding'
import type * as options from './model/options'
import type * as protect from './model/protect'
import type * as snapshot from './model/snapshot'
import type * as summary from './model/summary'
import type * as pools from './pools/pools'
import { loadOutsideSandbox } from './runtime/load'

declare module 'fastify' {
  interface FastifyInstance {
    loopwatch: api.Loopwatch
  }
  interface FastifyContextConfig {
    loopwatch?: options.LoopwatchRouteOptions
  }
}

type Plugin = FastifyPluginAsync<options.LoopwatchOptions>

const { register } = loadOutsideSandbox('fastify/plugin', (): typeof import('./fastify/plugin') =>
  require('./fastify/plugin')
)
const plugin: Plugin = async (app, given) => register(app, given, process.env)
const loopwatch = fastifyPlugin(plugin, PLUGIN_METADATA) as Plugin & { default: Plugin; loopwatch: Plugin }

loopwatch.loopwatch = loopwatch
// Node finds a CommonJS module's named exports by reading it for just this form.
module.exports.loopwatch = loopwatch

declare namespace loopwatch {
  export type Alert = alert.DescribedAlert
  export type AllowRule = allow.AllowRule
  export type CpuProfile = cpuProfile.CpuProfile
  export type Delay = delay.Delay
  export type Finding = finding.Finding
  export type Frame = finding.Frame
  export type Loopwatch = api.Loopwatch
  export type LoopwatchChanges = options.LoopwatchChanges
  export type LoopwatchOptions = options.LoopwatchOptions
  export type LoopwatchRouteOptions = options.LoopwatchRouteOptions
  export type Pacing = protect.Pacing
  export type PoolAdapter = pools.PoolAdapter
  export type Snapshot = snapshot.Snapshot
  export type Summary = summary.Summary
  export type WatchPoolOptions = pools.WatchPoolOptions
}

export = loopwatch
