// The advice table. A rule recommends only what the app's author can change, and only what the evidence supports.

import { SPAWN_CALL, STDOUT_CALL, WORKER_MESSAGE_CALL } from '../model/api-calls'
import { CAUSES } from '../model/causes'
import type { Finding } from '../model/finding'
import { formatMegabytes } from '../model/format'

/** The facts of a finding. An unknown string is empty. */
export interface AdviceEvidence {
  /** The cause, or the kind of a finding that has none. */
  cause: string
  call: string
  asyncEquivalent: string
  phase: string
  library: string
  /** The function by which `library` was entered. */
  entry: string
  /** The frames inside the app's innermost one, as `formatStackText()` writes them. */
  stack: string
  activity: string
  /** The app's code was on the sampled stacks. An approximate origin does not show that. */
  hasAppFrame: boolean
  hasOrigin: boolean
  /** The work may be processing a request body. */
  hasBody: boolean
  hasSingleHotLine: boolean
  /** A request is known to own the work. Any other work may already be part of start-up. */
  hasRequest: boolean
  /** The package that loads a module, if the app does not load it directly. */
  loadingPackage: string
  heap: Finding['heap']
}

/** A string or boolean must equal the value, an array must include it, and a pattern must match it. */
export type Matcher = string | boolean | string[] | RegExp

export interface AdviceRule {
  /** All must match. `cause` defaults to `BLOCKING_CAUSES`. */
  when: Partial<Record<Exclude<keyof AdviceEvidence, 'heap'>, Matcher>>
  advice: string | ((evidence: AdviceEvidence) => string)
}

const KNOWN = /./
/** One task computed for too long. */
export const BLOCKING_CAUSES = ['cpu', 'microtasks']
/** Many short tasks computed for too long in total. */
const LOAD_CAUSES = ['burst', 'saturation']
const CPU_CAUSES = [...BLOCKING_CAUSES, ...LOAD_CAUSES]

/** A smaller live heap is marked within tens of milliseconds, so its size does not explain a stall. */
const LARGE_HEAP_BYTES = 256 * 2 ** 20
/** The limit includes the young generation, so the old one can be full at this share of a low limit. */
const FULL_HEAP_SHARE = 0.45

const AJV_COMPILER = /\/ajv\/(dist|lib)\/(compile|vocabularies)\/|^(_?compile\w*|addSchema|getSchema) .*\/ajv\//m
/** Apart from a Blob read, ws queues a message only while it compresses an earlier one: see `Sender` in its lib/sender.js. */
const WEBSOCKET_COMPRESSION = /permessage-deflate|^(\S+\.)?(_?(de)?compress|(en|de)queue) .*node_modules\/ws\//m
const DATABASE_PACKAGE =
  /^(typeorm|sequelize|mongoose|mongodb|bson|knex|kysely|drizzle-orm|mysql2?|postgres|pg(-protocol)?|tedious|@(prisma|mikro-orm)\/.*)$/
const VALIDATOR_PACKAGES = ['zod', 'joi', 'yup', 'valibot', 'superstruct', 'arktype', 'typebox', '@sinclair/typebox']

const SCHEMA_REUSE_ADVICE = 'Compile each schema once and reuse the compiled function.'

const adviseReuse = (name: string) => `Create ${name} once and reuse it.`

const adviseJsonSchema = ({ hasBody }: AdviceEvidence) =>
  `Limit the input with maxItems${hasBody ? ', maxLength or bodyLimit' : ' or maxLength'}, and check the schema for uniqueItems and backtracking patterns.`

const adviseValidator = ({ library, hasBody }: AdviceEvidence) =>
  `Reduce the input of ${library || 'the validator'}: limit array and string lengths${hasBody ? ', or lower bodyLimit' : ''}. Create each schema once, and check it for backtracking patterns.`

const adviseValidationPipe = ({ hasBody }: AdviceEvidence) =>
  `class-transformer and class-validator visit every item, even past @ArrayMaxSize. ${hasBody ? 'Lower bodyLimit' : 'Limit the input size'}, or validate with a JSON schema instead of ValidationPipe.`

function adviseGarbageCollection({ heap }: AdviceEvidence): string {
  const allocationAdvice = CAUSES.gc.advice
  if (heap === undefined) return allocationAdvice
  const { usedBytes, limitBytes } = heap
  const usage = `The heap uses ${formatMegabytes(usedBytes)} of its ${formatMegabytes(limitBytes)} limit`
  if (usedBytes > limitBytes * FULL_HEAP_SHARE)
    return `${usage}. Check a heap snapshot for a leak or an unbounded cache, or raise --max-old-space-size.`
  return usedBytes > LARGE_HEAP_BYTES
    ? `${usage}, and a major collection marks all of it. Retain fewer objects: check a heap snapshot for a leak or a large cache.`
    : `${usage}, so the likely cause is the allocation rate. ${allocationAdvice}`
}

/** The first matching rule applies, so specific rules precede general ones. With no match, the cause's default applies. */
export const ADVICE_RULES: AdviceRule[] = [
  { when: { cause: 'gc' }, advice: adviseGarbageCollection },

  // Module loading.
  {
    when: { cause: 'module-load', hasRequest: false },
    advice: 'If the server was already listening, load this module earlier. Otherwise this only delays readiness.'
  },
  {
    when: { cause: 'module-load', loadingPackage: KNOWN },
    advice: ({ loadingPackage }) =>
      `${loadingPackage} loads a module on first use. Call it once at start-up to warm it up.`
  },

  // Node's APIs.
  {
    when: { cause: KNOWN, call: STDOUT_CALL },
    advice: 'The reader of stdout or stderr is too slow. Reduce the log volume, or use an asynchronous destination.'
  },
  {
    when: { cause: KNOWN, call: SPAWN_CALL },
    advice:
      "Each spawn copies this process's page tables. Reuse a long-lived child process, or spawn from a process with a small heap."
  },
  {
    when: { call: WORKER_MESSAGE_CALL },
    advice:
      "A worker's message is deserialized on this thread. Return less data, or serialize it in the worker and return a string or a transferred buffer."
  },
  {
    when: { cause: [...CPU_CAUSES, 'sync-io', 'sync-wait'], asyncEquivalent: KNOWN, library: '' },
    advice: ({ call, asyncEquivalent }) => `Use ${asyncEquivalent} in place of ${call}.`
  },
  {
    when: { cause: [...CPU_CAUSES, 'sync-io', 'sync-wait'], asyncEquivalent: KNOWN },
    advice: ({ call, library }) =>
      `${library} calls ${call}. Use its asynchronous API if it has one, cache its result, or run it in a worker thread.`
  },
  {
    when: { cause: ['sync-io', 'sync-wait'], library: KNOWN },
    advice: ({ library }) =>
      `${library} waits synchronously. Use an asynchronous API or package, or run it in a worker thread.`
  },

  // Regular expressions. In short tasks they are ordinary work.
  {
    when: { call: 'RegExp', library: '' },
    advice:
      'This regular expression backtracks, or its input is long. Remove nested or overlapping quantifiers, as in (a+)+, and limit the input length.'
  },
  {
    when: { call: 'RegExp', hasSingleHotLine: true },
    advice: ({ library }) =>
      `A regular expression in ${library} backtracks, or its input is long. Limit the input length, and fix the pattern if you supply it. Otherwise upgrade or replace ${library}.`
  },

  // Initialization that is deferred or repeated.
  {
    when: { cause: CPU_CAUSES, stack: /node:internal\/tls\/secure-context/ },
    advice: `${adviseReuse('the TLS context')} Share one agent, or pass a secureContext instead of ca, cert and key.`
  },
  {
    when: { cause: CPU_CAUSES, call: 'Intl', library: '' },
    advice: `${adviseReuse('each Intl formatter')} With options, toLocaleString() and localeCompare() create one on every call.`
  },
  // Fastify compiles request schemas before it is ready. Only fast-json-stringify defers compilation.
  {
    when: { library: ['ajv', 'fast-json-stringify'], stack: AJV_COMPILER, hasAppFrame: false, hasRequest: true },
    advice:
      "A schema was compiled on first use. For a response schema with oneOf, anyOf or if, set Fastify's serializerOpts.compileValidators to compile it at start-up."
  },
  { when: { cause: CPU_CAUSES, library: 'ajv', stack: AJV_COMPILER }, advice: SCHEMA_REUSE_ADVICE },
  { when: { cause: CPU_CAUSES, library: 'fast-json-stringify', entry: /build/ }, advice: SCHEMA_REUSE_ADVICE },
  {
    when: { cause: CPU_CAUSES, entry: /(build|make|merge)\w*Schema/ },
    advice: adviseReuse('the schema')
  },
  {
    when: { cause: CPU_CAUSES, library: /tiktoken$/, entry: /get_?encoding|encoding_?for_?model|Tiktoken$/i },
    advice: adviseReuse('the tokenizer')
  },
  {
    when: { cause: CPU_CAUSES, stack: /node:internal\/source_map\/|\/(source-map(-js|-support)?|trace-mapping)\// },
    advice: ({ hasRequest }) =>
      `A source map is parsed when a stack trace first includes its file. Parse it once${hasRequest ? ' at start-up' : ''} and keep the result, or apply source maps outside the process.`
  },
  {
    when: { cause: CPU_CAUSES, stack: /node_modules\/.*\.development\.js$/m, library: KNOWN },
    advice: ({ library }) => `${library} is running its development build. Set NODE_ENV=production.`
  },

  // Kinds of work whose cost depends on a setting or on the amount of data.
  {
    when: { cause: CPU_CAUSES, activity: 'OpenTelemetry metric export' },
    advice:
      "Each export serializes every series. Remove high-cardinality attributes, such as ids and URLs, or lower the view's aggregationCardinalityLimit."
  },
  {
    when: { cause: CPU_CAUSES, activity: /^OpenTelemetry/ },
    advice: 'Lower maxExportBatchSize, sample fewer records, or record fewer and shorter attributes.'
  },
  {
    when: { library: ['prom-client', '@prometheus-io/client'] },
    advice:
      'Each scrape serializes every series. Remove high-cardinality labels, such as ids and URLs, and use fewer buckets.'
  },
  {
    when: { activity: /^gRPC/ },
    advice:
      'Each gRPC message is encoded or decoded in one synchronous call. Use smaller messages: paginate, stream the items, or omit unused fields.'
  },
  {
    when: { cause: CPU_CAUSES, library: ['', 'ws'], stack: WEBSOCKET_COMPRESSION },
    advice:
      'WebSocket compression runs for each message and each client. Disable perMessageDeflate, or batch messages. Its threshold applies only with serverNoContextTakeover.'
  },
  {
    when: { cause: LOAD_CAUSES, library: /^(ws|socket\.io|engine\.io)/ },
    advice:
      'If perMessageDeflate is enabled, disable it: it compresses each message once per client. Otherwise batch WebSocket messages, and serialize a broadcast once.'
  },
  {
    when: { cause: LOAD_CAUSES, library: ['', '@fastify/compress'], stack: / node:zlib$/m },
    advice:
      'Each compressed chunk needs a callback on this thread. Cache compressed output, and do not compress small responses or WebSocket messages (perMessageDeflate).'
  },
  {
    when: {
      cause: CPU_CAUSES,
      library: KNOWN,
      stack: /^\S*renderTo[A-Z]\w* |node_modules\/(react-dom|\S*server-renderer)\//m
    },
    advice:
      'Server-side rendering runs on this thread. Cache the rendered output, render fewer components, or render in worker threads or more processes.'
  },
  {
    when: { cause: CPU_CAUSES, library: /^(pino|sonic-boom|winston|bunyan)/ },
    advice: 'Reduce the log volume: raise the log level, sample repeated lines, or log smaller objects.'
  },
  {
    when: { cause: CPU_CAUSES, library: ['bcryptjs', 'bcrypt-ts', 'bcrypt-nodejs', 'scrypt-js'] },
    advice: ({ library }) =>
      `${library} hashes in JavaScript on this thread, even through its async API. Use a native asynchronous hash, such as bcrypt, crypto.argon2() or crypto.scrypt().`
  },
  {
    when: { library: 'typeorm', stack: /RawSqlResultsToEntityTransformer|executeEntitiesAndRawResults/ },
    advice:
      'TypeORM builds an entity from each row. Fetch fewer rows: paginate with take and skip, load fewer relations, or use count() or getRawMany().'
  },
  {
    when: { library: 'sequelize', stack: /handleSelectResults|groupJoinData|bulkBuild/ },
    advice:
      'Sequelize builds a model from each row. Fetch fewer rows: paginate with limit, include fewer associations, or pass raw: true.'
  },
  {
    when: { library: DATABASE_PACKAGE },
    advice: 'Process fewer rows per query: read with a limit or a cursor, select fewer columns, and write in batches.'
  },
  {
    when: { library: 'graphql', entry: /^(parse|validate)$/ },
    advice:
      'The query is expensive to parse or validate. Limit its size with maxTokens, or accept only persisted queries.'
  },
  {
    when: { library: ['graphql', 'graphql-jit', 'dataloader'] },
    advice: 'GraphQL resolves every field of every item. Paginate long lists, and limit the query depth.'
  },

  // Validation and serialization.
  { when: { library: 'class-validator' }, advice: adviseValidationPipe },
  { when: { library: 'class-transformer', stack: /validation\.pipe/ }, advice: adviseValidationPipe },
  {
    when: { library: 'class-transformer' },
    advice:
      'class-transformer copies every property of every object. Paginate, or map long lists to plain objects without it or ClassSerializerInterceptor.'
  },
  { when: { cause: 'cpu', phase: 'serialization' }, advice: 'Reduce the response size: paginate or stream it.' },
  { when: { library: ['ajv', 'ajv-formats'] }, advice: adviseJsonSchema },
  // Ajv's generated code has no file, and calls fast-deep-equal for uniqueItems.
  { when: { phase: 'validation', library: ['', 'fast-deep-equal'], hasAppFrame: false }, advice: adviseJsonSchema },
  { when: { library: VALIDATOR_PACKAGES }, advice: adviseValidator },
  { when: { cause: 'cpu', phase: 'validation' }, advice: adviseValidator },

  // General rules: the evidence shows only where the time went.
  {
    when: { cause: 'cpu', phase: 'parsing', hasBody: true },
    advice: "Lower the route's bodyLimit, or parse large bodies as a stream or in a worker thread."
  },
  {
    when: { cause: 'cpu', call: /^JSON\./, library: '' },
    advice: ({ call }) => `Reduce the input size of ${call}(): split or stream the data, or move it to a worker thread.`
  },
  {
    when: { cause: CPU_CAUSES, entry: /compile/i },
    advice: ({ library }) =>
      `Compile each input of ${library} once and reuse the result, or compile it in a worker thread.`
  },
  {
    when: { cause: CPU_CAUSES, entry: /Sync$|(^|\.)sync$/ },
    advice: ({ library, entry }) =>
      `Use ${library}'s asynchronous equivalent of ${entry}() if it runs off this thread. Otherwise run it in a worker thread.`
  },
  // The app's frame is on the stack across many microtasks, so the loop is the app's.
  {
    when: { cause: 'microtasks', library: KNOWN, hasAppFrame: true },
    advice: ({ library }) =>
      `Yield with await setImmediate() between calls of ${library}, or run them in a worker thread.`
  },
  {
    when: { cause: 'microtasks', library: KNOWN },
    advice: ({ library }) =>
      `${library} computes on this thread, even through its async API. Reduce its input size, cache its result, or run it in a worker thread.`
  },
  {
    when: { call: 'RegExp' },
    advice: ({ library }) =>
      `Regular expressions in ${library} process a long input, or backtrack. Reduce its input size, cache its result, or run it in a worker thread.`
  },
  {
    when: { library: KNOWN },
    advice: ({ library }) => `Reduce the input size of ${library}, cache its result, or run it in a worker thread.`
  },
  {
    when: { cause: LOAD_CAUSES, library: KNOWN },
    advice: ({ library }) =>
      `Call ${library} less often: cache or share its results. Otherwise run it in worker threads, or add processes.`
  },
  {
    when: { cause: 'cpu', hasAppFrame: true },
    advice:
      'Reduce the work in this function, move it to a worker thread, or split it and yield with await setImmediate().'
  },
  {
    when: { cause: 'cpu', hasOrigin: true },
    advice: 'Record a CPU profile to identify the call, then reduce its input or move it to a worker thread.'
  },
  {
    when: { cause: 'saturation', hasAppFrame: true },
    advice: 'Optimize this function or cache its result. Otherwise move it to worker threads, or add processes.'
  },
  { when: { cause: 'saturation' }, advice: 'Optimize the routes with the most loop time, or add processes.' }
]
