import type { FastifyInstance } from 'fastify'
import { runSafely } from '../instrumentation/failure'
import { LoopwatchError } from '../model/errors'
import {
  checkOptions,
  checkRouteOptions,
  type LoopwatchOptions,
  readEnvOptions,
  removeForeignOptions
} from '../model/options'
import type { App } from '../runtime/app'
import { monitor } from '../runtime/monitor'
import { createApi, createDisabledApi, type Loopwatch } from './api'
import { addDiagnosticsSocket } from './diagnostics'
import { watchHandlers } from './handler-channel'
import { addFirstHook, addReadyHook, countConnections, getRequestIdKey } from './internals'
import { Gate } from './protect'
import { createOperationHook, createRequestHook, followFastifyOtel, kContext } from './requests'
import { RouteTable } from './routes'

/** On the `loopwatch` of a preload, which may be another installed version's. */
const kPreload = Symbol.for('fastify-loopwatch.preload')

interface Preload {
  options: LoopwatchOptions
  /** Stops it, to make way for an explicit registration. */
  withdraw(): void
}

const apps = new WeakMap<Loopwatch, App>()

export const getApp = (fastify: FastifyInstance): App | undefined => apps.get(fastify.loopwatch)

const getPreload = (fastify: FastifyInstance) => (fastify.loopwatch as { [kPreload]?: Preload } | undefined)?.[kPreload]

monitor.extensions.push(() => watchHandlers(monitor))

function decorateInstance(fastify: FastifyInstance, api: Loopwatch): void {
  if (Object.hasOwn(fastify, 'loopwatch')) fastify.loopwatch = api
  else fastify.decorate('loopwatch', api)
}

function installPlugin(fastify: FastifyInstance, options: LoopwatchOptions, isPreloaded = false): Preload {
  if (options.enabled === false) {
    decorateInstance(fastify, createDisabledApi())
    return { options, withdraw() {} }
  }
  const app = monitor.add(options, {
    // Fastify's stand-in for a logger that is off has no level.
    logger: fastify.log.level === undefined ? undefined : fastify.log,
    requestIdKey: getRequestIdKey(fastify),
    isPreloaded,
    countConnections: () => countConnections(fastify)
  })
  const gate = new Gate(app.protection)
  const routes = new RouteTable(app, (request) => followFastifyOtel(monitor, request))
  const api = createApi(monitor, app, gate)
  apps.set(api, app)
  decorateInstance(fastify, api)
  if (!fastify.hasRequestDecorator(kContext)) fastify.decorateRequest(kContext, null)
  addFirstHook(fastify, 'onRequest', createRequestHook(monitor, app, routes, gate))
  if (options.operation !== undefined) addFirstHook(fastify, 'preValidation', createOperationHook(app, gate))
  fastify.addHook('onRoute', (route) => {
    checkRouteOptions(route.config?.loopwatch)
    runSafely(() => routes.declare(route), undefined, app.logFailure)
  })
  addReadyHook(fastify, () => monitor.watch(app))
  if (options.diagnosticsSocket) addDiagnosticsSocket(fastify, monitor, app, options.diagnosticsSocket)
  fastify.addHook('preClose', function loopwatch(done) {
    gate.close(done)
  })
  fastify.addHook('onClose', function loopwatch(_fastify, done) {
    monitor.settle(() => {
      monitor.remove(app)
      done()
    })
  })
  return { options, withdraw: () => monitor.remove(app) }
}

/** In the scope that registers it, it takes the place of a preload. */
export function register(fastify: FastifyInstance, given: object, env: NodeJS.ProcessEnv): void {
  const fromEnv = readEnvOptions(env)
  const options = checkOptions(removeForeignOptions(given))
  const preload = getPreload(fastify)
  if (fastify.loopwatch !== undefined && preload === undefined)
    throw new LoopwatchError('LOOPWATCH_ERR_ALREADY_REGISTERED')
  if (Object.hasOwn(fastify, 'loopwatch')) preload?.withdraw()
  const enabled = fromEnv.enabled ?? options.enabled ?? preload?.options.enabled
  installPlugin(fastify, { ...preload?.options, ...fromEnv, ...options, enabled })
}

export function registerByPreload(fastify: FastifyInstance, options: LoopwatchOptions): void {
  if (fastify.loopwatch !== undefined) return
  const value = installPlugin(fastify, options, true)
  Object.defineProperty(fastify.loopwatch, kPreload, { value })
}
