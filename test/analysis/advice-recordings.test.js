const t = require('tap')
const { RECORDING_NAMES, loadRecording } = require('../../fixtures/advice/recordings')
const { requireInternal } = require('../support/package')
const { getAdvice } = requireInternal('analysis/advice')
const { findLibrary } = requireInternal('analysis/library')
const { formatFindingMessage } = requireInternal('reporters/messages/finding')

const EXPECTED_MESSAGES = {
  'ajv-validate': /in ajv \(validate\).* Limit the input with maxItems or maxLength,/,
  'cheerio-load': /in cheerio \(load, hot function parseWithParse5\).* Reduce the input size of cheerio,/,
  'graphql-list': /Paginate long lists/,
  'graphql-query': /The query is expensive to parse or validate/,
  'graphql-schema': /Create the schema once/,
  'grpc-client-decode': /^GET \/x .* Each gRPC message is encoded or decoded/,
  'grpc-server-decode': /^gRPC message decoding blocked .* Use smaller messages/,
  'large-reply-schema': /Reduce the response size/,
  'lazy-require-in-library': /knex loads a module on first use/,
  'marked-render': /in marked .* Reduce the input size of marked,/,
  'node-source-map': /A source map is parsed/,
  'otel-metric-export': /^OpenTelemetry metric export blocked .* in @opentelemetry\/sdk-metrics .* high-cardinality/,
  'otel-span-export': /^OpenTelemetry span export blocked .* in @opentelemetry\/sdk-trace .* maxExportBatchSize/,
  'pdf-parse':
    /in pdf-parse \(promiseBody, hot function buildTextContentItem\)\. pdf-parse computes .* worker thread\.$/,
  'prom-client-scrape': /Each scrape serializes every series/,
  'react-ssr': /^The event loop was saturated .* in react-dom .* Cache the rendered output/,
  'serializer-compile': /Compile each schema once/,
  'serializer-lazy-compile': /in ajv \(getSchema.* compiled on first use.* serializerOpts\.compileValidators/,
  'source-map': /A source map is parsed/,
  'startup-require': /module loading in loadModules .* Otherwise this only delays readiness\.$/,
  'startup-schema-compile': /Compile each schema once and reuse the compiled function\.$/,
  'startup-sync-hook': /^A start-up or shutdown hook blocked/,
  'timer-yaml': /^A timer callback blocked .* in js-yaml \(load, hot function parseNode\)/,
  'tls-context': /Create the TLS context once/,
  'tokenizer-build': /Create the tokenizer once/,
  'tokenizer-encode': /Reduce the input size of js-tiktoken,/,
  'ws-deflate': /^A burst of short callbacks in ws .* Disable perMessageDeflate/,
  'zod-parse': /Reduce the input of zod: limit array and string lengths\./,
  'zod-regexp': /A regular expression in zod backtracks/
}

function formatRecording(name, changes) {
  const { finding, samples } = loadRecording(name)
  const subject = { ...finding, library: findLibrary(samples), ...changes?.(finding) }
  return formatFindingMessage({ ...subject, advice: getAdvice(subject) })
}

t.test('each recording gets the advice for its kind of work', async (t) => {
  t.same(RECORDING_NAMES.toSorted(), Object.keys(EXPECTED_MESSAGES))
  for (const [name, expected] of Object.entries(EXPECTED_MESSAGES)) t.match(formatRecording(name), expected, name)
})

t.test('the advice is the same whichever stack inside the library was sampled most', async (t) => {
  for (const name of [
    'serializer-lazy-compile',
    'otel-metric-export',
    'grpc-server-decode',
    'react-ssr',
    'pdf-parse'
  ]) {
    const { finding, samples } = loadRecording(name)
    const subject = { ...finding, library: findLibrary(samples) }
    const isInLibrary = ({ stack }) => stack.some(({ file }) => file.includes(`/${subject.library.package}/`))
    const variants = samples.filter(isInLibrary).map(({ stack }) => getAdvice({ ...subject, stack }))
    t.same(new Set(variants), new Set([getAdvice(subject)]), name)
  }
})

t.test("an origin that is only the route's handler does not make the library's loop the app's", async (t) => {
  const origin = { function: 'upload', file: '/app/routes.js', line: 3, approximate: true }
  const addOrigin = () => ({ origin })
  t.match(formatRecording('pdf-parse', addOrigin), /, at or below upload .* \(approximate\)\. pdf-parse computes/)
  t.match(formatRecording('serializer-lazy-compile', addOrigin), /compileValidators/)
})

t.test('Windows paths match too', async (t) => {
  const useBackslashes = ({ stack }) => ({
    stack: stack.map((frame) => ({ ...frame, file: frame.file.replace(/^\/.*/, (path) => path.replaceAll('/', '\\')) }))
  })
  t.match(formatRecording('ws-deflate', useBackslashes), EXPECTED_MESSAGES['ws-deflate'])
})
