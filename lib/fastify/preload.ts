import { subscribe } from 'node:diagnostics_channel'
import type { FastifyInstance } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { runSafely } from '../instrumentation/failure'
import { readEnvOptions } from '../model/options'
import { prepareStderr, stderrLogger } from '../reporters/stderr'
import { FASTIFY_MAJORS, PLUGIN_METADATA } from './metadata'
import { registerByPreload } from './plugin'

/** What else to do with each instance, once it has the plugin. */
export const afterPreload = new Set<(fastify: FastifyInstance) => void>()

let isSubscribed = false
let hasSkipped = false

/** The app did not ask for us, so it must boot whatever goes wrong. */
function skip(reason: unknown): void {
  if (hasSkipped) return
  hasSkipped = true
  prepareStderr()
  stderrLogger.warn({}, `fastify-loopwatch: the preload skipped an app (${String(reason)}).`)
}

/** As `registerEverywhere`, but a bad variable too is only a reason to skip. */
export const preload = (env: NodeJS.ProcessEnv): void => runSafely(() => registerEverywhere(env), undefined, skip)

/** Registers the plugin on every Fastify instance that is created from now on. */
export function registerEverywhere(env: NodeJS.ProcessEnv): void {
  const options = readEnvOptions(env)
  // A test runner may run its set-up file again for each test file.
  if (isSubscribed) return
  isSubscribed = true
  const plugin = fastifyPlugin((fastify, _options, done) => {
    runSafely(
      () => {
        registerByPreload(fastify, options)
        for (const extend of afterPreload) extend(fastify)
      },
      undefined,
      skip
    )
    done()
  }, PLUGIN_METADATA)
  subscribe('fastify.initialization', (message) => {
    const { fastify } = message as { fastify: FastifyInstance }
    if (FASTIFY_MAJORS.includes(Number.parseInt(fastify.version, 10)))
      runSafely(() => void fastify.register(plugin), undefined, skip)
    else skip(`it is version ${fastify.version}, and the plugin needs ${PLUGIN_METADATA.fastify}`)
  })
}
