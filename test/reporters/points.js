const { waitUntil } = require('../support/app')

const readPoints = async (app) => JSON.parse((await app.get('/metrics')).body)

const selectPoints = (points, name, labels = {}) =>
  points.filter(
    (point) =>
      point.name === `loopwatch.${name}` &&
      Object.entries(labels).every(([key, value]) => point.attributes[key] === value)
  )

const sumPoints = (points, name, labels) =>
  selectPoints(points, name, labels).reduce((sum, { value }) => sum + value, 0)

/** Collects the metrics of `app` until `predicate` accepts them, and returns them. */
function waitForPoints(app, predicate) {
  let points
  return waitUntil(
    async () => predicate((points = await readPoints(app))) && points,
    () => `${predicate} in ${JSON.stringify(points)}`
  )
}

module.exports = { readPoints, selectPoints, sumPoints, waitForPoints }
