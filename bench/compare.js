// Compares servers by CPU per request. Two identical processes can differ by tens of percent, so each side runs as
// several processes, in short slices that take turns. Give the baseline twice to see the noise that remains.

const { fork } = require('node:child_process')
const { once } = require('node:events')
const net = require('node:net')

const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b)
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2
}

/** The server's half: listens, and tells the parent its use of CPU and memory when asked. All threads count. */
async function serve(app, extra = () => ({})) {
  await app.listen({ port: 0, host: '127.0.0.1' })
  process.on('message', () => {
    const { user, system } = process.cpuUsage()
    process.send({ cpuUs: user + system, rssBytes: process.memoryUsage.rss(), ...extra() })
  })
  process.on('disconnect', () => process.exit())
  process.send({ port: app.server.address().port, startMs: performance.now() })
}

/** Starts a script that calls `serve`. */
async function start([script, ...args], options) {
  const child = fork(script, args, { stdio: ['ignore', 'ignore', 'ignore', 'ipc'], ...options })
  const died = once(child, 'exit').then(([code]) =>
    Promise.reject(new Error(`${script} ${args.join(' ')} exited with ${code}`))
  )
  const next = async () => (await Promise.race([once(child, 'message'), died]))[0]
  const usage = () => {
    child.send('usage')
    return next()
  }
  return { ...(await next()), child, usage, stop: () => child.kill('SIGKILL') }
}

/** A lean client, so that the other core stays quiet. It takes each read for one reply, so replies must be small. */
function load(port, { method = 'GET', url, body, connections = 20 }, requests) {
  const head = body ? `Content-Type: application/json\r\nContent-Length: ${Buffer.byteLength(body)}\r\n` : ''
  const message = Buffer.from(`${method} ${url} HTTP/1.1\r\nHost: bench\r\n${head}\r\n${body ?? ''}`)
  const client = () =>
    new Promise((resolve, reject) => {
      let left = requests / connections
      const socket = net.connect(port, '127.0.0.1').on('error', reject).on('close', resolve)
      socket.on('data', (reply) => {
        if (reply.toString('latin1', 9, 12) !== '200') socket.destroy(new Error(`${url} gave ${reply}`))
        else if (--left > 0) socket.write(message)
        else socket.destroy()
      })
      socket.write(message)
    })
  return Promise.all(Array.from({ length: connections }, client))
}

/** Between its turns a server seems idle, and V8 would now and then shrink its heap and throw away its compiled code. */
const UNDER_LOAD = { execArgv: ['--no-memory-reducer'] }

/**
 * @param sides `{ name: [script, ...args] }`; the first is the baseline.
 * @returns `{ name: { cpuUs, ratio } }`, where `ratio` is the median over rounds of that round's ratio.
 */
async function compare(sides, request, { processes = 3, rounds = 12, slice = 2000, warmUpRounds = 15 } = {}) {
  const names = Object.keys(sides)
  const servers = []
  try {
    for (let copy = 0; copy < processes; copy++) {
      for (const name of names) servers.push({ name, ...(await start(sides[name], UNDER_LOAD)), costs: [] })
    }
    for (let round = -warmUpRounds; round < rounds; round++) {
      for (const server of round % 2 === 0 ? servers : servers.toReversed()) {
        const before = await server.usage()
        await load(server.port, request, slice)
        if (round >= 0) server.costs.push(((await server.usage()).cpuUs - before.cpuUs) / slice)
      }
    }
  } finally {
    for (const { stop } of servers) stop()
  }
  const byRound = (name) => {
    const own = servers.filter((server) => server.name === name)
    return Array.from(
      { length: rounds },
      (_, round) => own.reduce((sum, { costs }) => sum + costs[round], 0) / own.length
    )
  }
  const baseline = byRound(names[0])
  const result = (costs) => ({
    cpuUs: median(costs),
    ratio: median(costs.map((cost, round) => cost / baseline[round]))
  })
  return Object.fromEntries(names.map((name) => [name, result(byRound(name))]))
}

/** Prints rows of cells as a Markdown table. */
function printTable([head, ...rows]) {
  console.log([head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n'), '\n')
}

module.exports = { compare, load, median, printTable, serve, start }
