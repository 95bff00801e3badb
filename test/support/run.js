const { spawn } = require('node:child_process')
const { once } = require('node:events')
const { createCleanEnv, parseJsonLines } = require('./app')

/** Runs a command to its end, clear of tap's loaders. */
async function run(command, args, { env, ...options } = {}) {
  const child = spawn(command, args, {
    env: createCleanEnv(env),
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: 240_000,
    killSignal: 'SIGKILL',
    ...options
  })
  const read = async (stream) => Buffer.concat(await stream.toArray()).toString()
  const [stdout, stderr, [code, signal]] = await Promise.all([
    read(child.stdout),
    read(child.stderr),
    once(child, 'close')
  ])
  return { code, signal, stdout, stderr, logs: parseJsonLines(stderr), endTime: Date.now() }
}

const runNode = (args, options) => run(process.execPath, args, options)

module.exports = { run, runNode }
