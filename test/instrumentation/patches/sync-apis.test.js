const { mkdtempSync, realpathSync } = require('node:fs')
const { open } = require('node:fs/promises')
const { builtinModules } = require('node:module')
const { join } = require('node:path')
const t = require('tap')
const { FIXTURES, parseJsonLines } = require('../../support/app')
const { runNode } = require('../../support/run')

const EVERY_CALL = join(FIXTURES, 'sync-io/every-call.js')
const ROOT = t.testdir()
const MODES = {
  'under --pending-deprecation': ['--pending-deprecation'],
  'under --permission': ['--permission', '--allow-fs-read=*', '--allow-fs-write=*', '--allow-child-process'],
  'under --permission-audit': ['--permission-audit']
}
/** Names that end in `Sync` and do no blocking I/O of their own. The sampler finds those that use the CPU. */
const NON_IO_APIS = [
  /^crypto\.(argon2|checkPrime|generate(Key|KeyPair|Prime)|hkdf|pbkdf2|randomFill|scrypt)Sync$/,
  /^zlib\.((de|in)flate(Raw)?|(g|gun|un)zip|(brotli|zstd)(C|Dec)ompress)Sync$/,
  /^zlib\.(ZipEntry\.create|ZipBuffer\.(add|toBuffer)|ZipFile\.(get|values|entries|forEach))Sync$/,
  /^dgram\.Socket\.(bind|connect)Sync$/,
  // See sync-drivers.test.js.
  /^sqlite\.(Database|Statement)Sync$/
]
/**
 * Node publishes no event for a permitted call or a call on a descriptor, and the same one for both forms of
 * `realpath.native`. A `Utf8Stream` copies the functions of `fs` when it is created.
 */
const BLIND_SPOTS = {
  '--permission': /^destructured.*Sync|Utf8Stream/,
  '--permission-audit': /^destructured.*native$|Utf8Stream/
}
/** APIs that are reported under the name of the one that they continue or delegate to. */
const REPORTED_NAMES = { 'fs.Dir.readSync': 'fs.opendirSync', 'fs.Dir.closeSync': 'fs.opendirSync' }

/** The exports of every built-in module, and the static and instance methods of its classes, that end in `Sync`. */
function listSyncApis() {
  process.noDeprecation = true
  process.removeAllListeners('warning')
  const listFunctions = (target, prefix) =>
    Object.getOwnPropertyNames(target ?? {})
      .filter((name) => /^[A-Z][a-z]|Sync$/.test(name) && typeof target[name] === 'function')
      .map((name) => [`${prefix}.${name}`, target[name]])
  const listMethods = (prototype, prefix) =>
    prototype ? [...listFunctions(prototype, prefix), ...listMethods(Object.getPrototypeOf(prototype), prefix)] : []
  return builtinModules
    .filter((id) => !id.startsWith('_'))
    .flatMap((id) => listFunctions(process.getBuiltinModule(id), id.replace('node:', '')))
    .flatMap(([name, value]) => [[name], ...listFunctions(value, name), ...listMethods(value.prototype, name)])
    .map(([name]) => name)
    .filter((name) => name.endsWith('Sync'))
}

async function runEveryCall(t, flags, ...args) {
  const { stdout, stderr } = await runNode([
    ...flags,
    EVERY_CALL,
    realpathSync(mkdtempSync(join(ROOT, 'run-'))),
    ...args
  ])
  t.notMatch(stderr, /DeprecationWarning|Error/)
  return parseJsonLines(stdout).at(-1)
}

let bare

t.test("the fixture calls every sync I/O API of this Node's built-in modules", async (t) => {
  bare = await runEveryCall(t, [], '--bare')
  const apis = listSyncApis()
  t.ok(apis.includes('zlib.ZipFile.addSync') && apis.includes('fs.readFileSync'))
  const isCovered = (api) => api in bare.outcomes || NON_IO_APIS.some((pattern) => pattern.test(api))
  t.strictSame(
    apis.filter((api) => !isCovered(api) && api !== 'fs.lchmodSync'),
    [],
    'add a new API to the fixture or to NON_IO_APIS; only macOS has lchmodSync'
  )
})

for (const [mode, flags] of Object.entries(MODES)) {
  t.test(`every sync I/O call is found once and behaves as without the plugin, ${mode}`, async (t) => {
    const { outcomes, shapes, findings, isRestored } = await runEveryCall(t, flags)
    const expected = flags[0].startsWith('--permission') ? await runEveryCall(t, flags, '--bare') : bare
    t.strictSame(outcomes, expected.outcomes)
    t.strictSame(shapes, expected.shapes)
    t.ok(isRestored)
    for (const name of Object.keys(outcomes)) {
      if (BLIND_SPOTS[flags[0]]?.test(name)) continue
      const call = REPORTED_NAMES[name] ?? name.replace('destructured/', '')
      const expectedCalls = call === 'async' ? undefined : [[call, EVERY_CALL]]
      t.strictSame(
        findings[name]?.map(({ call, file }) => [call, file]),
        expectedCalls,
        name
      )
    }
    await using filehandle = await open(__filename)
    for (const [name, [{ advice }]] of Object.entries(findings))
      t.ok(hasAsyncApi(advice, filehandle), `${name}: ${advice}`)
  })
}

/** Whether the function that `advice` recommends exists. */
function hasAsyncApi(advice, filehandle) {
  const [fs, zlib] = [require('node:fs'), require('node:zlib')]
  const path = /([\w.]+)\((callback)?\)/.exec(advice)?.[1] ?? ''
  const roots = {
    fs,
    zlib,
    filehandle,
    child_process: require('node:child_process'),
    utf8Stream: fs.Utf8Stream.prototype,
    zipFile: zlib.ZipFile.prototype,
    zipEntry: zlib.ZipEntry.prototype
  }
  return !path.endsWith('Sync') && typeof path.split('.').reduce((value, key) => value?.[key], roots) === 'function'
}

t.test("the app's own use of process.binding still gets its warning", async (t) => {
  const script = `const app = require('fastify')()
    app.register(require('fastify-loopwatch')).ready().then(() => console.error('ready') || process.binding('fs'))`
  const { stderr } = await runNode(['--pending-deprecation', '-e', script], { cwd: FIXTURES })
  t.match(stderr, /^ready\n.*DEP0111/)
})
