import Fastify, { type LightMyRequestResponse } from 'fastify'
import { assertNoBlocking, type BlockedError, type Finding } from 'fastify-loopwatch/testing'
import { expect } from 'tstyche'

const app = Fastify()

expect(assertNoBlocking(app, () => app.inject('/'))).type.toBe<Promise<LightMyRequestResponse>>()
expect(assertNoBlocking(Fastify({ http2: true }), () => 1, { allow: [{ route: '/', operation: 'Feed' }] })).type.toBe<
  Promise<number>
>()
expect(assertNoBlocking).type.not.toBeCallableWith(app, () => 1, { budgetMs: '50' })
expect(assertNoBlocking).type.not.toBeCallableWith(app, app.inject('/'))
expect(assertNoBlocking).type.not.toBeCallableWith({}, () => 1)
expect<BlockedError['findings']>().type.toBe<Finding[]>()
