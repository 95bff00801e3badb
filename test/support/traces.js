// The recorded traces: one JSON line for each scenario, with all the stalls that occurred during it.

const { readFileSync, writeFileSync } = require('node:fs')
const { join } = require('node:path')
const { brotliCompressSync, brotliDecompressSync, constants } = require('node:zlib')
const { FIXTURES } = require('./app')

const getPath = (machine) => join(FIXTURES, 'traces', `${machine}.jsonl.br`)

const getScenarioKey = ({ fixture, hasTraffic }, { name }) => `${fixture}${hasTraffic ? ' under traffic' : ''}: ${name}`

/** @returns A map from each scenario's key to its traces. */
const readTraces = (machine) =>
  new Map(
    brotliDecompressSync(readFileSync(getPath(machine)))
      .toString()
      .split('\n')
      .map((line) => JSON.parse(line))
  )

function writeTraces(machine, tracesByKey) {
  const roundNumber = (_key, value) => (typeof value === 'number' ? Number(value.toFixed(3)) : value)
  const lines = Array.from(tracesByKey, (entry) => JSON.stringify(entry, roundNumber))
  const text = lines.join('\n').replaceAll(join(FIXTURES, '..'), '/app')
  writeFileSync(getPath(machine), brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: 9 } }))
}

module.exports = { getScenarioKey, readTraces, writeTraces }
