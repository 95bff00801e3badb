const { dirname, join } = require('node:path')

/** The installed tarball. */
const PACKAGE_DIRECTORY = dirname(require.resolve('fastify-loopwatch/package.json'))

const resolveInternal = (path) => require.resolve(join(PACKAGE_DIRECTORY, 'dist', path))

/** Loads a module that the package does not export, such as `analysis/advice`. */
const requireInternal = (path) => require(resolveInternal(path))

module.exports = { PACKAGE_DIRECTORY, requireInternal, resolveInternal }
