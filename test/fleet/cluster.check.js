const { fork, spawn } = require('node:child_process')
const { once } = require('node:events')
const http = require('node:http')
const { createServer } = require('node:net')
const { join } = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { isDeepStrictEqual } = require('node:util')
const t = require('tap')
const dashboard = require('../../fleet/grafana-dashboard.json')
const { requireInternal } = require('../support/package')
const { ATTRIBUTES } = requireInternal('reporters/semconv')
const { createCleanEnv, FIXTURES, waitUntil } = require('../support/app')

const RULES = join(__dirname, '../../fleet/prometheus-rules.yml')
const LABELS = Object.values(ATTRIBUTES).join().replaceAll('.', '_')

t.setTimeout(180_000)

async function findFreePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'))
  await Promise.all(servers.map((server) => once(server, 'listening')))
  const ports = servers.map((server) => server.address().port)
  await Promise.all(servers.map((server) => once(server.close(), 'close')))
  return ports
}

async function startCluster(t, aggregatePort, metricsPorts) {
  const options = { execArgv: [], env: createCleanEnv(), stdio: ['ignore', 'ignore', 'ignore', 'ipc'] }
  const primary = fork(join(FIXTURES, 'fleet/cluster.js'), [aggregatePort, ...metricsPorts].map(String), options)
  const workers = []
  primary.on('message', (worker) => workers.push(worker))
  t.teardown(() => {
    for (const { pid } of workers) process.kill(pid, 'SIGKILL')
    primary.kill('SIGKILL')
  })
  await waitUntil(() => workers.length === metricsPorts.length)
  return workers
}

/** Returns a function that calls the HTTP API of the server. */
async function startPrometheus(t, port, jobs) {
  const config = {
    global: { scrape_interval: '2s', evaluation_interval: '1s' },
    rule_files: [RULES],
    scrape_configs: Object.entries(jobs).map(([job_name, targets]) => ({ job_name, static_configs: [{ targets }] }))
  }
  const directory = t.testdir({ 'prometheus.yml': JSON.stringify(config) })
  const flags = [`--web.listen-address=127.0.0.1:${port}`, '--config.file=prometheus.yml', '--storage.tsdb.path=data']
  const server = spawn('prometheus', flags, { cwd: directory, stdio: 'ignore' })
  await once(server, 'spawn')
  const ended = once(server, 'close')
  t.teardown(() => server.kill('SIGKILL') && ended)
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`)
  await waitUntil(async () => (await get('/-/ready').catch(() => {}))?.ok)
  return async (path, query) => {
    const { data, error } = await (await get(`/api/v1/${path}?${new URLSearchParams(query)}`)).json()
    if (error !== undefined) throw new Error(error)
    return data
  }
}

/** Substitutes the dashboard variables as Grafana does. */
const substituteVariables = (query, job) =>
  query.replaceAll('$job', job).replaceAll('$instance', '.*').replaceAll('$__rate_interval', '1m')

t.test(
  'Prometheus scrapes a two-worker cluster, through OpenTelemetry and through @prometheus-io/client',
  async (t) => {
    const [port, aggregatePort, ...metricsPorts] = await findFreePorts(4)
    const targets = metricsPorts.map((metricsPort) => `127.0.0.1:${metricsPort}`)
    const jobs = { otel: targets, prom: [`127.0.0.1:${aggregatePort}`] }
    const workers = await startCluster(t, aggregatePort, metricsPorts)
    const callApi = await startPrometheus(t, port, jobs)
    const query = async (text) => (await callApi('query', { query: text })).result
    const getFiringAlerts = async (name, count) => {
      const alerts = await query(`ALERTS{alertname="${name}", alertstate="firing"}`)
      return alerts.length >= count && alerts.map(({ metric }) => metric)
    }
    // Each request opens a connection, and the primary distributes connections round-robin.
    const get = (path) =>
      new Promise((resolve, reject) => {
        http.get(workers[0].url + path, { agent: false }, (reply) => resolve(reply.toArray())).on('error', reject)
      })

    await waitUntil(async () => (await query('loopwatch_utilization_ratio')).length === 3)
    t.same(await query('ALERTS{alertname=~"LoopwatchHang|LoopwatchPoolLeak"}'), [], 'an idle cluster fires no alert')

    await Promise.all([get('/report/2500'), get('/export/3000')])
    await get('/start-job')
    process.kill(workers[0].pid, 'SIGSTOP')
    setTimeout(() => process.kill(workers[0].pid, 'SIGCONT'), 500)
    let isLoadRunning = true
    const clients = Array.from({ length: 2 }, async () => {
      while (isLoadRunning) await get('/report/300').then(() => sleep(100))
    })

    const repeatForJobs = (labels) => [labels, labels]
    t.has(
      await waitUntil(() => getFiringAlerts('LoopwatchHang', 2)),
      repeatForJobs({ http_route: '/report/:ms', severity: 'critical' })
    )
    t.has(
      await waitUntil(() => getFiringAlerts('LoopwatchPoolLeak', 2)),
      repeatForJobs({ http_route: '/export/:ms', loopwatch_pool: 'db' })
    )
    await waitUntil(
      async () => (await query('ALERTS{alertname="LoopwatchAlertFiring", loopwatch_alert="lag"}')).length === 3
    )
    for (const name of ['LoopwatchLagHigh', 'LoopwatchRouteBlocks'])
      await t.resolves(
        waitUntil(async () => (await query(`count by (job) (ALERTS{alertname="${name}"})`)).length === 2),
        `${name} is pending`
      )
    isLoadRunning = false
    await Promise.all(clients)

    const readSeries = async (job, aggregate, names) => {
      const found = await query(`${aggregate} by (__name__, le, ${LABELS}) ({job="${job}", __name__=~"${names}"})`)
      return Object.fromEntries(found.map(({ metric, value }) => [JSON.stringify(metric), Number(value[1]).toFixed(3)]))
    }
    for (const [aggregate, names] of [
      ['group', 'loopwatch_.*'],
      ['sum', 'loopwatch_(route_requests|findings|blocked|block_duration|pool_limit|threadpool_size).*'],
      ['max', 'loopwatch_(lag_max_seconds|alert_firing)']
    ]) {
      // The two jobs are scraped at different times.
      let results
      await waitUntil(async () => {
        results = await Promise.all(['otel', 'prom'].map((job) => readSeries(job, aggregate, names)))
        return isDeepStrictEqual(...results)
      }).catch(() => {})
      t.ok(Object.keys(results[0]).length > 5)
      t.strictSame(results[1], results[0], `both exporters give the same ${aggregate} for ${names}`)
    }
    t.equal((await query('loopwatch_blocked_seconds_total{loopwatch_operation="rebuild", http_route=""}')).length, 2)

    const { groups } = await callApi('rules')
    t.same(
      groups[0].rules.filter(({ health }) => health !== 'ok'),
      [],
      'every rule evaluates'
    )
    for (const { title, targets = [] } of dashboard.panels) {
      for (const { expr, refId } of targets) {
        for (const job of Object.keys(jobs)) {
          const series = await query(substituteVariables(expr, job))
          t.ok(
            series.length > 0 && series.every(({ value }) => Number.isFinite(Number(value[1]))),
            `${title}, ${refId}, ${job}`
          )
        }
      }
    }
    const choices = {}
    for (const variable of dashboard.templating.list.filter(({ type }) => type === 'query')) {
      const [, selector, label] = /^label_values\((.+), (\w+)\)$/.exec(substituteVariables(variable.query, 'otel'))
      choices[variable.name] = new Set(await callApi(`label/${label}/values`, { 'match[]': selector }))
    }
    t.same(choices, { job: new Set(Object.keys(jobs)), instance: new Set(targets) })
  }
)
