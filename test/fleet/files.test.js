const { readFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { requireInternal } = require('../support/package')
const { ALERT_DEFAULTS } = requireInternal('model/alert-options')
const { getPrometheusName } = requireInternal('reporters/metrics/prometheus')
const { ATTRIBUTES, METRIC_NAMES, METRICS } = requireInternal('reporters/semconv')

const readFile = (file) => readFileSync(join(__dirname, '../..', file), 'utf8')
const findMatches = (text, pattern) => [...new Set(text.match(pattern))].sort((a, b) => a.localeCompare(b))
const replaceDots = (name) => name.replaceAll('.', '_')

const [rules, dashboard] = [readFile('fleet/prometheus-rules.yml'), readFile('fleet/grafana-dashboard.json')]
const series = METRIC_NAMES.map(
  (name) => getPrometheusName(name) + (METRICS[name].type === 'histogram' ? '_bucket' : '')
)

t.test('the rules and the dashboard use only exported names', async (t) => {
  const known = new Set([...series, ...Object.values(ATTRIBUTES).map(replaceDots)])
  const used = findMatches(rules + dashboard, /\b(loopwatch|http)_\w+/g)
  t.ok(used.length > 30)
  t.same(
    used.filter((name) => !known.has(name)),
    []
  )
})

t.test('the dashboard shows every metric but the count of alerts', async (t) => {
  t.same(
    series.filter((name) => !dashboard.includes(`${name}{`)),
    ['loopwatch_alert_fired_total']
  )
})

t.test('each rule is tested and documented', async (t) => {
  const findRuleNames = (text) => findMatches(text, /Loopwatch[A-Z]\w+/g)
  t.same(findRuleNames(readFile('test/fleet/rules.yml')), findRuleNames(rules))
  t.same(findRuleNames(readFile('docs/alerts.md')), findRuleNames(rules))
})

t.test("the manual has the alerts' defaults, and every attribute", async (t) => {
  for (const [option, value] of Object.entries(ALERT_DEFAULTS))
    t.match(readFile('docs/alerts.md'), new RegExp(`\`${option}\` +(\\| |\\(default )${value}\\b`))
  t.same(
    Object.values(ATTRIBUTES).filter((name) => !readFile('docs/opentelemetry.md').includes(`\`${name}\``)),
    []
  )
})
