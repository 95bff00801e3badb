// Installs the packed tarball in node_modules, where tests load it as users do. Stack frames are classified by path, so
// the checkout's own dist/ would give different findings.

const { execFileSync } = require('node:child_process')
const { mkdirSync, mkdtempDisposableSync, rmSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { name, version } = require('../package.json')

const root = join(__dirname, '..')
const target = join(root, 'node_modules', name)

{
  using temporary = mkdtempDisposableSync(join(tmpdir(), 'loopwatch-'))
  execFileSync('npm', ['pack', '--ignore-scripts', '--silent', '--pack-destination', temporary.path], { cwd: root })
  rmSync(target, { recursive: true, force: true })
  mkdirSync(target)
  execFileSync('tar', ['-xzf', join(temporary.path, `${name}-${version}.tgz`), '--strip-components=1', '-C', target])
}
