import { Owner, type Route } from '../instrumentation/context/owner'
import { runSafely } from '../instrumentation/failure'
import { getOtelApi, SCOPE_NAME } from '../instrumentation/otel'
import { LoopwatchError } from '../model/errors'
import { Stage } from '../model/stage'
import { JOB_SPAN, toAttributes } from '../reporters/semconv'
import type { App } from '../runtime/app'
import type { Monitor } from '../runtime/monitor'
import type { Gate } from './protect'

interface JobTrace {
  run<Result>(job: () => Result): Result
  end(hasFailed: boolean): void
}

/** A trace of its own, with a link to the span that started it. */
function startTrace(owner: Owner): JobTrace | undefined {
  const api = getOtelApi('trace')
  if (api === undefined) return undefined
  const starter = api.trace.getSpan(api.context.active())?.spanContext()
  const span = api.trace.getTracer(SCOPE_NAME).startSpan(JOB_SPAN, {
    root: true,
    attributes: toAttributes(owner.route.name),
    links: starter && [{ context: starter }]
  })
  if (api.isSpanContextValid(span.spanContext())) Object.assign(owner, { span, trace: span.spanContext() })
  return {
    run: (job) => api.context.with(api.trace.setSpan(api.context.active(), span), job),
    end(hasFailed) {
      if (hasFailed) span.setStatus({ code: api.SpanStatusCode.ERROR })
      span.end()
    }
  }
}

/** Returns `app.loopwatch.run`. */
export function createJobRunner(monitor: Monitor, app: App, gate: Gate) {
  const attempt = <Result>(work: () => Result) => runSafely(work, undefined, app.logFailure)

  async function startJob<Result>(route: Route, job: () => Result): Promise<Awaited<Result>> {
    const owner = Object.assign(new Owner(route), { stage: Stage.Handler })
    const trace = attempt(() => startTrace(owner))
    attempt(() => monitor.open(owner))
    let hasFailed = true
    try {
      const result = await monitor.recorder.runAs(owner, () => (trace ? trace.run(job) : job()))
      hasFailed = false
      return result
    } finally {
      attempt(() => {
        monitor.recorder.requests.closeJob(owner)
        monitor.endSpan(owner)
        trace?.end(hasFailed)
      })
    }
  }

  return async <Result>(name: string, job: () => Result): Promise<Awaited<Result>> => {
    if (typeof name !== 'string' || name === '')
      throw new LoopwatchError('LOOPWATCH_ERR_INVALID_ARGUMENT', 'first', 'run', 'a name that is not empty')
    if (typeof job !== 'function')
      throw new LoopwatchError('LOOPWATCH_ERR_INVALID_ARGUMENT', 'second', 'run', 'a function')
    const route = app.isWatching ? attempt(() => app.operations.getRoute(undefined, name)) : undefined
    if (route === undefined) return await job()
    const start = () => startJob(route, job)
    return await (app.protection.pacer === undefined ? start() : gate.run(route, start))
  }
}
