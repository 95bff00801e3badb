import type { FastifyInstance } from 'fastify'
import { SELF } from '../instrumentation/context/owner'
import type { App } from '../runtime/app'
import type * as diagnostics from '../runtime/diagnostics/server'
import type { Monitor } from '../runtime/monitor'

/** Listens from `ready()` until `close()`. A failure is logged, and the app starts without the socket. */
export function addDiagnosticsSocket(fastify: FastifyInstance, monitor: Monitor, app: App, path: string): void {
  const runAsSelf = <Result>(work: () => Result) => monitor.recorder.runAs(SELF, work)
  const onFailure = (error: unknown) => app.logFailure(error, 'The diagnostics socket of fastify-loopwatch')
  let server: Disposable | undefined

  function startServer(): Promise<Disposable> {
    const { startDiagnosticsServer }: typeof diagnostics = require('../runtime/diagnostics/server')
    return startDiagnosticsServer(path, {
      getSnapshot: () => monitor.readings.getSnapshot(app),
      captureProfile: (durationMs, signal) => monitor.captureProfile(app, durationMs, signal),
      runAsSelf,
      onFailure
    })
  }

  fastify.addHook('onReady', async function loopwatch() {
    // An explicit registration has replaced this preload.
    if (monitor.apps.get(app.id) === undefined) return
    try {
      server = await runAsSelf(startServer)
    } catch (error) {
      onFailure(error)
    }
  })
  fastify.addHook('onClose', function loopwatch(_fastify, done) {
    runAsSelf(() => server?.[Symbol.dispose]())
    done()
  })
}
