const t = require('tap')
const { requireInternal } = require('../support/package')
const { findLibrary } = requireInternal('analysis/library')
const { fc, assertProperty } = require('../support/property')

/** `frames` are `package:function` or `app`, innermost first. */
const createSample = (ms, frames, flags) => ({
  ms,
  stack: frames.map((frame) => {
    const [name, functionName = 'handler'] = frame.split(':')
    return { function: functionName, file: name === 'app' ? '/app/a.js' : `/app/node_modules/${name}/a.js`, line: 1 }
  }),
  ...flags
})

t.test('the hot function is the innermost one with most of the time, callees included', async (t) => {
  const scanSamples = ['readWord', 'readNumber', 'readSpace'].map((name) =>
    createSample(25, [`csv:${name}`, 'csv:scan', 'csv:parse', 'app'])
  )
  const otherSample = createSample(25, ['csv:convert', 'csv:parse', 'app'])
  t.strictSame(findLibrary([...scanSamples, otherSample]), { package: 'csv', function: 'parse', hotFunction: 'scan' })
})

t.test('the hot function is omitted when it is the entry, or anonymous', async (t) => {
  const samples = ['a', 'b', 'c'].map((name) =>
    createSample(10, [`csv:${name}`, 'csv:<anonymous>', 'csv:parse', 'app'])
  )
  t.strictSame(findLibrary(samples), { package: 'csv', function: 'parse' })
})

t.test('recursion counts once in each sample', async (t) => {
  const samples = [
    createSample(20, [...Array(10).fill('csv:visit'), 'csv:parse', 'app']),
    createSample(80, ['csv:parse', 'app'])
  ]
  t.strictSame(findLibrary(samples), { package: 'csv', function: 'parse' })
})

t.test('a truncated stack shows the hot function but not the entry', async (t) => {
  const sample = createSample(10, ['csv:visit', 'csv:walk'], { isTruncated: true })
  t.strictSame(findLibrary([sample]), { package: 'csv', hotFunction: 'visit' })
})

t.test('OpenTelemetry is named for its own work, not for the calls that it traces', async (t) => {
  const tracingFrames = [
    '@opentelemetry/context-async-hooks:with',
    '@opentelemetry/api:with',
    '@opentelemetry/sdk-trace:startActiveSpan',
    '@opentelemetry/instrumentation-pg:query',
    'app'
  ]
  t.equal(findLibrary([createSample(10, ['pg:query', ...tracingFrames])]).package, 'pg')
  t.equal(findLibrary([createSample(10, tracingFrames)]), undefined)
  const exportFrames = ['@opentelemetry/otlp-transformer:serialize', '@opentelemetry/sdk-metrics:run']
  t.equal(findLibrary([createSample(10, exportFrames)]).package, '@opentelemetry/sdk-metrics')
})

const frames = fc.array(fc.constantFrom('app', 'csv:a', 'csv:b', 'csv:c', 'xml:d', 'xml:e', 'fastify:f'), {
  maxLength: 6
})
const samples = fc.array(fc.tuple(fc.integer({ min: 1, max: 100 }), frames), { maxLength: 10 })

assertProperty(t, 'the named functions are distinct, and belong to the named package', samples, (pairs) => {
  const library = findLibrary(pairs.map((pair) => createSample(...pair)))
  if (library === undefined) return true
  const sampledFrames = pairs.flatMap(([, names]) => names)
  const names = [library.function, library.hotFunction].filter(Boolean)
  return (
    library.function !== library.hotFunction &&
    names.every((name) => sampledFrames.includes(`${library.package}:${name}`))
  )
})
