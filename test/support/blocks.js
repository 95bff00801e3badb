/** Runs `work` while `clientCount` clients keep requesting `url`. */
async function runBesideTraffic(app, url, work, clientCount = 2) {
  const stopTraffic = app.startTraffic(clientCount, url)
  try {
    return await work()
  } finally {
    await stopTraffic()
  }
}

/** A block that a busy machine cannot have caused. */
const isWork = ({ cause }) => cause !== 'gc' && cause !== 'burst'
const hasOrigin = (name) => (block) => isWork(block) && block.origin?.function === name
const hasRoute = (route) => (block) => isWork(block) && block.request?.route === route

module.exports = { hasOrigin, hasRoute, isWork, runBesideTraffic }
