// Bundles the report's page and its parsers with their libraries, so that none of them is a dependency of the package.
const { mkdirSync, readdirSync, readFileSync, writeFileSync } = require('node:fs')
const { dirname, join } = require('node:path')
const { buildSync } = require('esbuild')

const root = join(__dirname, '..')

function getLicenseNotice(packageDirectory) {
  const readPackageFile = (name) => readFileSync(join(root, packageDirectory, name), 'utf8')
  const { name, version } = JSON.parse(readPackageFile('package.json'))
  const licenseFile = readdirSync(join(root, packageDirectory)).find((file) => /^licen[cs]e/i.test(file))
  // A browser turns CRLF into LF before it checks the script against the hash in the page's policy.
  return `${name} ${version}\n\n${readPackageFile(licenseFile).replaceAll('\r', '').trim()}`
}

function writeBundle(options) {
  const { outputFiles, metafile } = buildSync({
    absWorkingDir: root,
    bundle: true,
    metafile: true,
    write: false,
    ...options
  })
  const getPackageDirectory = (file) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []
  const packages = new Set(Object.keys(metafile.inputs).flatMap(getPackageDirectory))
  const notices = `/*! This file includes the following libraries.\n\n${[...packages].map(getLicenseNotice).join('\n\n\n')}\n*/\n`
  for (const { path, text } of outputFiles) {
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, path.endsWith('.js') ? text + notices : text)
  }
}

writeBundle({
  entryPoints: { page: 'lib/cli/page/main.ts' },
  outdir: 'dist/cli/page',
  minify: true,
  target: ['chrome123', 'firefox120', 'safari17.5']
})
writeBundle({
  entryPoints: ['lib/cli/report/input/parsers.ts'],
  outdir: 'dist/cli/report/input',
  platform: 'node',
  target: 'node26',
  minifyWhitespace: true
})
