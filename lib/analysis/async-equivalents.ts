/** Equivalents whose name does not follow from that of the synchronous call. */
const ASYNC_EQUIVALENTS = new Map([
  ['fs.existsSync', 'await fs.promises.access()'],
  ['fs.realpathSync.native', 'await fs.promises.realpath()'],
  ['fs.readSync', 'await filehandle.read()'],
  ['fs.readvSync', 'await filehandle.readv()'],
  ['fs.writeSync', 'await filehandle.write()'],
  ['fs.writevSync', 'await filehandle.writev()'],
  ['fs.closeSync', 'await filehandle.close()'],
  ['fs.fstatSync', 'await filehandle.stat()'],
  ['fs.fsyncSync', 'await filehandle.sync()'],
  ['fs.fdatasyncSync', 'await filehandle.datasync()'],
  ['fs.ftruncateSync', 'await filehandle.truncate()'],
  ['fs.fchmodSync', 'await filehandle.chmod()'],
  ['fs.fchownSync', 'await filehandle.chown()'],
  ['fs.futimesSync', 'await filehandle.utimes()'],
  ['fs.openAsBlobSync', 'await fs.openAsBlob()'],
  ['fs.Utf8Stream.flushSync', 'utf8Stream.flush(callback)'],
  ['zlib.ZipFile.openSync', 'await zlib.ZipFile.open()'],
  ['zlib.createZipArchiveSync', 'the stream of zlib.createZipArchive()'],
  ['zlib.*Sync', "zlib's async function of the same name, or a zlib stream,"]
])

/** The asynchronous equivalent of `call`, if that is one of Node's synchronous APIs. */
export function getAsyncEquivalent(call: string): string | undefined {
  if (!ASYNC_EQUIVALENTS.has(call) && !call.endsWith('Sync')) return undefined
  // The other methods of zlib's ZIP classes are called on an instance.
  const name = call.replace(/Sync$/, '').replace(/^zlib\.Zip/, 'zip')
  return (
    ASYNC_EQUIVALENTS.get(call) ??
    (name.startsWith('fs.') ? `await fs.promises.${name.slice(3)}()` : `the async ${name}()`)
  )
}
