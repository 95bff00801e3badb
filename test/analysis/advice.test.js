const t = require('tap')
const { requireInternal } = require('../support/package')
const { getAdvice } = requireInternal('analysis/advice')
const { CAUSES } = requireInternal('model/causes')
const { fc, assertProperty } = require('../support/property')

const MEGABYTE = 2 ** 20
const createFrame = (file, name = 'run', line = 1) => ({ function: name, file, line })
const createPackageFrame = (path, name, line) => createFrame(`/app/node_modules/${path}`, name, line)
const APP_FRAME = createFrame('/app/server.js')
const HANDLER_ORIGIN = { ...APP_FRAME, approximate: true }
const POST = { method: 'POST', phase: 'handler' }

const getBlockAdvice = (fields) => getAdvice({ kind: 'block', cause: 'cpu', request: POST, ...fields })

const pickOptional = (...values) => fc.constantFrom(undefined, ...values)
const PACKAGES = ['ajv', 'zod', 'class-validator', 'typeorm', 'graphql', 'bcryptjs', 'ws', 'source-map', 'constructor']
const libraries = fc.record({
  package: fc.constantFrom(...PACKAGES),
  function: pickOptional('compile', 'parse', 'getSchema')
})
const createRequests = (...methods) =>
  fc.record({
    method: fc.constantFrom(...methods),
    phase: fc.constantFrom('parsing', 'validation', 'hook', 'handler', 'serialization', 'after-reply')
  })
const createSubjects = (fields) =>
  fc.record({
    kind: fc.constantFrom('block', 'hang'),
    cause: fc.constantFrom(...Object.keys(CAUSES)),
    call: fc.oneof(fc.constant(undefined), pickOptional('RegExp', 'Intl', 'JSON.stringify', 'fs.readFileSync')),
    request: fc.option(createRequests('GET', 'POST'), { nil: undefined }),
    origin: pickOptional(APP_FRAME, HANDLER_ORIGIN),
    library: fc.option(libraries, { nil: undefined }),
    stack: pickOptional([], [APP_FRAME], [createFrame('node:internal/tls/secure-context')]),
    ...fields
  })
const cpuCauses = fc.constantFrom('cpu', 'microtasks', 'burst')

assertProperty(t, 'advice consists of complete sentences', createSubjects(), (subject) =>
  /^(?!.*(undefined| {2}))\S.{20,250}\.$/.test(getAdvice(subject))
)

assertProperty(
  t,
  'the stack does not affect the advice for a collection or a pause',
  createSubjects({ cause: fc.constantFrom('gc', 'suspended', 'cpu-starved') }),
  (subject) => getAdvice(subject) === CAUSES[subject.cause].advice
)

assertProperty(
  t,
  'bodyLimit is not recommended without a request body',
  createSubjects({ cause: fc.constant('cpu'), request: fc.option(createRequests('GET', 'HEAD'), { nil: undefined }) }),
  (subject) => !getAdvice(subject).includes('bodyLimit')
)

assertProperty(
  t,
  'work outside a request, which may be start-up work, is not told to move to start-up',
  createSubjects({ request: fc.constant(undefined) }),
  (subject) => !getAdvice(subject).includes('start-up')
)

assertProperty(
  t,
  "advice does not edit a library's code",
  createSubjects({ cause: cpuCauses, library: libraries, origin: pickOptional(HANDLER_ORIGIN) }),
  (subject) => !/setImmediate|in place of|Intl|quantifiers/.test(getAdvice(subject))
)

assertProperty(
  t,
  'Intl is mentioned only when it was sampled',
  createSubjects({ call: pickOptional('RegExp') }),
  (subject) => !getAdvice(subject).includes('Intl')
)

t.test('thin evidence gets one short sentence', async (t) => {
  t.equal(getBlockAdvice({}), 'Record a CPU profile to locate this work.')
  t.match(getBlockAdvice({ origin: HANDLER_ORIGIN }), /^Record a CPU profile to identify the call[^.]*\.$/)
  t.match(getBlockAdvice({ origin: APP_FRAME }), /^Reduce the work in this function/)
})

t.test('advice on garbage collection follows the heap size', async (t) => {
  const getHeapAdvice = (usedMegabytes, limitMegabytes) =>
    getBlockAdvice({
      cause: 'gc',
      heap: { usedBytes: usedMegabytes * MEGABYTE, limitBytes: limitMegabytes * MEGABYTE }
    })
  t.match(
    getHeapAdvice(51, 4192),
    /^The heap uses 51 MB of its 4,192 MB limit, .* allocation rate.* --max-semi-space-size/
  )
  t.notMatch(getHeapAdvice(51, 4192), /leak|old-space/)
  t.match(getHeapAdvice(900, 4192), /Retain fewer objects.* leak/)
  t.notMatch(getHeapAdvice(900, 4192), /old-space/)
  t.match(getHeapAdvice(205, 352), /leak.* --max-old-space-size/)
})

t.test('a synchronous call is replaced only where the app makes it', async (t) => {
  const syncCall = { kind: 'sync-io', call: 'fs.readFileSync', origin: APP_FRAME }
  t.equal(getAdvice(syncCall), 'Use await fs.promises.readFile() in place of fs.readFileSync.')
  t.match(
    getAdvice({ ...syncCall, library: { package: 'fs-extra' } }),
    /^fs-extra calls fs.readFileSync\. Use its async/
  )
  t.match(
    getBlockAdvice({ library: { package: 'bcrypt', function: 'hashSync' } }),
    /asynchronous equivalent of hashSync/
  )
  t.match(getBlockAdvice({ cause: 'sync-wait', library: { package: 'better-sqlite3' } }), /^better-sqlite3 waits/)
  t.match(getBlockAdvice({ cause: 'module-load', call: 'fs.readFileSync' }), /^Load this module at start-up/)
})

t.test("a loop of the app's that awaits a library is told to yield", async (t) => {
  const library = { package: 'keyv', function: 'get' }
  t.match(getBlockAdvice({ cause: 'microtasks', library, origin: APP_FRAME }), /setImmediate\(\) between calls of keyv/)
})

t.test('a package that a loaded module requires is not blamed for loading it', async (t) => {
  const loaderFrame = createFrame('node:internal/modules/cjs/loader')
  const nestedLoad = [loaderFrame, createPackageFrame('exceljs/index.js')]
  const getLoadAdvice = (stack) => getBlockAdvice({ cause: 'module-load', stack })
  t.equal(getLoadAdvice([...nestedLoad, loaderFrame, APP_FRAME]), CAUSES['module-load'].advice)
  t.equal(getLoadAdvice(nestedLoad), CAUSES['module-load'].advice, 'truncated stack')
  t.match(getLoadAdvice([...nestedLoad, APP_FRAME]), /^exceljs loads a module on first use/)
})

t.test('time spread over many regular expressions is not called one backtracking expression', async (t) => {
  const getRegExpAdvice = (...lines) =>
    getBlockAdvice({
      call: 'RegExp',
      library: { package: 'marked' },
      hotspots: lines.map((line) => ({ ms: 10, stack: [createPackageFrame('marked/index.js', 'lex', line)] }))
    })
  t.match(getRegExpAdvice(1, 1, 2), /^A regular expression in marked backtracks/)
  t.match(getRegExpAdvice(1, 2, 3), /^Regular expressions in marked process a long input/)
  t.match(getBlockAdvice({ call: 'RegExp', origin: APP_FRAME }), /^This regular expression backtracks/)
})

t.test('only a JSON schema is told to use its keywords', async (t) => {
  const getValidationAdvice = (fields) => getBlockAdvice({ request: { ...POST, phase: 'validation' }, ...fields })
  t.match(getValidationAdvice({}), /maxItems, maxLength or bodyLimit/)
  t.match(getValidationAdvice({ origin: HANDLER_ORIGIN }), /maxItems/)
  t.match(getValidationAdvice({ library: { package: 'zod' } }), /^Reduce the input of zod.* bodyLimit/)
  t.match(getValidationAdvice({ library: { package: 'unlisted' } }), /^Reduce the input of unlisted/)
  t.match(getValidationAdvice({ origin: APP_FRAME }), /^Reduce the input of the validator/)
})

t.test('a busy loop gets advice for many short tasks', async (t) => {
  const getLoadAdvice = (library, fields) => getAdvice({ kind: 'saturation', library, ...fields })
  t.match(getLoadAdvice({ package: 'ajv', function: 'compile' }), /^Compile each schema once/)
  t.match(getLoadAdvice({ package: 'react-dom' }), /^Server-side rendering/)
  t.match(getLoadAdvice({ package: 'vue', function: 'renderToString' }), /^Server-side rendering/)
  t.match(getLoadAdvice({ package: 'ws', function: 'send', hotFunction: 'compress' }), /^WebSocket compression/)
  t.match(getLoadAdvice({ package: 'ws', function: 'send' }), /^If perMessageDeflate is enabled.* Otherwise batch/)
  t.match(getLoadAdvice({ package: 'ws', function: 'send', hotFunction: 'enqueue' }), /^WebSocket compression/)
  t.match(
    getLoadAdvice({ package: 'ws' }, { stack: [createPackageFrame('ws/lib/sender.js', 'dequeue')] }),
    /^WebSocket compression.* threshold applies only with serverNoContextTakeover/
  )
  t.match(getLoadAdvice({ package: 'pino' }), /^Reduce the log volume/)
  t.match(getLoadAdvice({ package: 'typeorm' }), /^Call typeorm less often/)
  t.match(getLoadAdvice({ package: 'marked' }, { call: 'RegExp' }), /^Call marked less often/)
  t.match(getLoadAdvice(undefined, { stack: [createFrame('node:zlib')] }), /^Each compressed chunk/)
  t.match(getLoadAdvice(undefined, { origin: APP_FRAME }), /^Optimize this function/)
  t.match(getLoadAdvice(undefined, { origin: HANDLER_ORIGIN }), /^Optimize the routes/)
  const stack = [createPackageFrame('react-dom/cjs/react-dom-server.node.development.js')]
  t.match(getLoadAdvice({ package: 'react-dom' }, { stack }), /NODE_ENV=production/)
})

t.test("frames that only led to the app's code do not select the advice", async (t) => {
  const stack = [APP_FRAME, createPackageFrame('ws/lib/permessage-deflate.js'), createFrame('node:zlib')]
  t.match(getAdvice({ kind: 'saturation', origin: APP_FRAME, stack }), /^Optimize this function/)
})

t.test('the entry function counts when the dominant stack lacks it', async (t) => {
  const library = { package: 'typeorm', function: 'executeEntitiesAndRawResults' }
  const stack = [createPackageFrame('typeorm/metadata/ColumnMetadata.js')]
  t.match(getBlockAdvice({ library, stack }), /^TypeORM builds an entity/)
  t.match(getBlockAdvice({ library: { package: 'sequelize', function: 'handleSelectResults' } }), /^Sequelize builds/)
})
