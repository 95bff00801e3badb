const { waitUntil } = require('../support/app')

/**
 * Repeats a background block until one has an origin, and returns it. That proves that the watchdog threads, which
 * start slowly on a loaded machine, are running: the cause and phase of a short block depend on them.
 */
const warmUp = (app) =>
  waitUntil(async () => {
    await app.get('/background')
    return app.of('block').find(({ request, origin, cause }) => !request && origin && cause === 'sync-wait')
  })

module.exports = { warmUp }
