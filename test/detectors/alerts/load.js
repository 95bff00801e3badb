const { setTimeout: sleep } = require('node:timers/promises')

/** Repeats `request` from several clients until the returned function is called. */
function startLoad(request, { clients = 1, delayMs = 0 } = {}) {
  let isOn = true
  const running = Array.from({ length: clients }, async () => {
    while (isOn) {
      await request().catch(() => (isOn = false))
      if (delayMs > 0) await sleep(delayMs)
    }
  })
  return () => {
    isOn = false
    return Promise.all(running)
  }
}

module.exports = { startLoad }
