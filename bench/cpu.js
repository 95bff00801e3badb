// CPU per request against bare Fastify: node bench/cpu.js [WORKLOAD,...] [PEER,...]
// A workload's name may end in `+otel`, which runs every side with an OpenTelemetry SDK.

const { compare } = require('./compare')
const { DOCUMENT } = require('./server')
const { startSentryMock, PEERS } = require('./tools')

const OWN_SIDES = ['control', 'floor', 'loopwatch']
const typical = { url: '/typical/7' }
const QUERY = JSON.stringify({ query: '{ posts { id title author { name } } }' })
const WORKLOADS = {
  hello: { request: { url: '/hello' }, withPeers: true },
  typical: { request: typical, withPeers: true },
  crowd: { request: { ...typical, connections: 200 } },
  post: { request: { method: 'POST', url: '/post', body: DOCUMENT } },
  awaits: { request: { url: '/awaits' }, slice: 1000 },
  graphql: { request: { method: 'POST', url: '/graphql', body: QUERY }, features: ['graphql'], slice: 200 },
  logging: { request: typical, features: ['logging'] },
  sync: { request: { url: '/sync' } }
}

const DEFAULT_WORKLOADS = [
  ...Object.keys(WORKLOADS),
  ...['hello', 'typical', 'post', 'graphql', 'sync'].map((name) => `${name}+otel`)
]

async function main() {
  const [workloads = DEFAULT_WORKLOADS, peers = PEERS] = process.argv
    .slice(2)
    .map((list) => list.split(',').filter(Boolean))
  await startSentryMock()
  const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`)
  const heading = [`CPU per request, Node ${process.versions.node}`, 'bare', ...OWN_SIDES, ...peers]
  printRow(heading)
  printRow(heading.map(() => '---'))
  for (const name of workloads) {
    const [workload, ...extraFeatures] = name.split('+')
    const { request, features = [], withPeers, slice } = WORKLOADS[workload]
    const listSides = (tools) =>
      Object.fromEntries(
        tools.map((tool) => [tool, [require.resolve('./server'), tool, ...features, ...extraFeatures]])
      )
    const own = await compare(listSides(['bare', ...OWN_SIDES]), request, { slice, rounds: 16 })
    // Some peers are slow, so they get fewer rounds.
    const others =
      withPeers && extraFeatures.length === 0 && peers.length > 0
        ? await compare(listSides(['bare', ...peers]), request, { processes: 1, rounds: 6, slice: 1000 })
        : {}
    const ratios = [...OWN_SIDES, ...peers].map(
      (tool) => (own[tool] ?? others[tool])?.ratio.toFixed(2).concat('x') ?? ''
    )
    printRow([name, `${own.bare.cpuUs.toFixed(0)} µs`, ...ratios])
  }
}

main()
