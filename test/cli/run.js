const { spawn } = require('node:child_process')
const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const { formatLog } = require('../../fixtures/logs/records')

/** Written by version 0.1 for fixtures/logs/shop.js. Only its paths and host name were changed. */
const RELEASED_LOG = readFileSync(require.resolve('../../fixtures/logs/format-1.jsonl'), 'utf8')
const BIN = require('../support/package').resolveInternal('cli/main')

/** Starts the command. `until` resolves once its output from then on matches. */
function startCli(args, { env, cwd, input = '' } = {}) {
  const child = spawn(process.execPath, [BIN, ...args], { cwd, env: { PATH: process.env.PATH, ...env } })
  const output = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text))
  // A command that refuses its arguments never reads its input.
  child.stdin.on('error', () => {}).end(input)
  const done = once(child, 'close').then(([code]) => ({ code, ...output }))
  const until = async (pattern) => {
    const from = output.stdout.length
    while (!pattern.test(output.stdout.slice(from))) {
      const ended = await Promise.race([once(child.stdout, 'data').then(() => false), done])
      if (ended) throw new Error(`The command ended before it printed ${pattern}: ${ended.stderr}`)
    }
    return pattern.exec(output.stdout.slice(from))
  }
  return { child, output, done, until }
}

const runCli = (args, options) => startCli(args, options).done

/** The JSON report of a log, given as entries, text or bytes. */
async function getReport(input, ...args) {
  const { stdout, stderr, code } = await runCli(['report', '--json', ...args], {
    input: Array.isArray(input) ? formatLog(input) : input
  })
  if (code !== 0) throw new Error(stderr)
  return JSON.parse(stdout)
}

module.exports = { BIN, RELEASED_LOG, startCli, runCli, getReport }
