import { Registry } from '@prometheus-io/client'
import Fastify from 'fastify'
import loopwatch, { type Alert, type Finding, loopwatch as named, type Snapshot } from 'fastify-loopwatch'
import { Registry as PromClientRegistry } from 'prom-client'
import { expect, test } from 'tstyche'

const app = Fastify()

test('options', () => {
  app.register(named)
  app.register(loopwatch, {
    thresholdMs: 50,
    hangMs: 2000,
    allow: [{ route: '/a', call: 'readFileSync' }],
    onFinding: (finding) => expect(finding).type.toBe<Finding>(),
    onAlert: async (alert) => expect(alert).type.toBe<Alert>()
  })
  expect(app.register).type.not.toBeCallableWith(loopwatch, { thresholdMs: '50' })
})

test('the prometheus option', () => {
  app.register(loopwatch, { prometheus: new Registry() })
  app.register(loopwatch, { prometheus: new PromClientRegistry() })
  expect(app.register).type.not.toBeCallableWith(loopwatch, { prometheus: {} })
})

test('route options', () => {
  app.get('/', { config: { loopwatch: { thresholdMs: 500 } } }, async () => 1)
  expect<import('fastify').FastifyContextConfig>().type.not.toBeAssignableFrom({ loopwatch: { thresholdMs: '500' } })
})

test('the decorator', () => {
  expect(app.loopwatch.snapshot()).type.toBe<Snapshot>()
  expect(app.loopwatch.snapshot().lag.p99Ms).type.toBe<number>()
  expect(app.loopwatch.watchPool).type.toBeCallableWith({}, { name: 'db', waitMs: 100, leakMs: 30_000 })
})

test('profiling', () => {
  expect(app.loopwatch.captureProfile({ durationMs: 1000 })).type.toBe<Promise<loopwatch.CpuProfile>>()
  expect(app.loopwatch.captureProfile).type.not.toBeCallableWith({ durationMs: '1s' })
  app.register(loopwatch, { diagnosticsSocket: '/run/app/watch.sock' })
  expect(app.loopwatch.configure).type.not.toBeCallableWith({ diagnosticsSocket: '/run/app/watch.sock' })
})
