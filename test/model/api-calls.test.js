const t = require('tap')
const { requireInternal } = require('../support/package')
const { getApiCall, isIoCall } = requireInternal('model/api-calls')

/** @param frames Each is `function file`, innermost first. */
const getCall = (...frames) =>
  getApiCall(
    [...frames, 'handler /app.js'].map((frame) => ({ function: frame.split(' ')[0], file: frame.split(' ')[1] }))
  )

const ZIP_ADD = ['createSync node:internal/zip/entry', 'addSync node:internal/zip/file']

t.equal(getCall('writeSync node:fs', 'addSync node:internal/zip/file'), 'zlib.ZipFile.addSync')
t.equal(getCall('syncBufferWrapper node:zlib', ...ZIP_ADD), 'zlib.*Sync', 'compression inside a ZIP call is not I/O')
t.notOk(isIoCall(getCall('contentSync node:internal/zip/entry')), 'nor is work on an in-memory entry')
t.equal(getCall('readSync node:internal/fs/dir'), 'fs.opendirSync')
t.equal(getCall('<anonymous> node:fs'), 'fs.realpathSync.native')
t.equal(getCall('parse /app.js', 'readFileSync node:fs'), undefined, 'only the top of the stack counts')
