const fc = require('fast-check')

/** Seeded, so that a failure repeats. Set SEED to try others. */
const assertProperty = (t, name, ...args) =>
  t.resolves(fc.assert(fc.property(...args), { seed: Number(process.env.SEED ?? 1), numRuns: 200 }), name)

const ms = (max, min = 0) => fc.integer({ min: min * 10, max: max * 10 }).map((tenths) => tenths / 10)

module.exports = { fc, assertProperty, ms }
