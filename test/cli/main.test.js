const { readFileSync } = require('node:fs')
const { join } = require('node:path')
const t = require('tap')
const { createFinding, formatLog } = require('../../fixtures/logs/records')
const { runCli, startCli } = require('./run')

t.test('help and version go to standard output, with exit code 0', async (t) => {
  t.match(await runCli(['--help']), { code: 0, stdout: /^Usage: fastify-loopwatch <command>/, stderr: /^$/ })
  t.match(await runCli(['report', 'missing.log', '-h']), { code: 0, stdout: /^Usage: fastify-loopwatch report/ })
  t.match(await runCli(['--version']), { code: 0, stdout: require('../../package.json').version })
})

t.test('the manual describes every option in the help', async (t) => {
  const manual = readFileSync(join(__dirname, '../../docs/cli.md'), 'utf8')
  for (const command of ['report', 'top']) {
    const { stdout } = await runCli([command, '--help'])
    for (const option of new Set(stdout.match(/--[a-z]+/g))) t.match(manual, `\`${option}`)
  }
})

t.test('wrong usage names the fault, with exit code 2', async (t) => {
  const url = 'http://127.0.0.1/'
  const cases = [
    [[], /Name a command/],
    [['constructor'], /Unknown command "constructor"/],
    [['report', '--htm'], /Unknown option '--htm'\.\n/],
    [['report', '--html'], /--html.* argument missing/],
    [['report', '--html', 'app.log'], /must name a file that ends in \.html/],
    [['report', '--since', '01/02/2027'], /--since must be a time such as .* but is "01\/02\/2027"/],
    [['report', '--until', '2027-02-30'], /--until must be a time/],
    [['report', '--since', '1h', '--until', '2h'], /--since must be earlier/],
    [['report', '--fail-on', 'new'], /--fail-on needs --against/],
    [['report', '--against', 'a', '--fail-on', 'any'], /--fail-on must be new or worse/],
    [['report', '--against', '-'], /Only one of the two logs/],
    [['top'], /Give one URL/],
    [['top', 'localhost:3000'], /begins with http:\/\//],
    [['top', url, '--interval', 'soon'], /--interval must be a number of seconds/],
    [['top', url, '-H', 'Bearer secret'], /^(?!.*secret).*--header must be "Name: value"/],
    [['top', url, '-H', 'a: b\r\nc: d'], /--header must be/]
  ]
  for (const [args, stderr] of cases)
    t.match(await runCli(args), { code: 2, stdout: /^$/, stderr }, JSON.stringify(args))
})

t.test('colour is off in a pipe, on when forced, and off under NO_COLOR', async (t) => {
  const isColored = async (env) =>
    (await runCli(['report'], { input: formatLog([createFinding()]), env })).stdout.includes('\x1b[')
  t.equal(await isColored({}), false)
  t.equal(await isColored({ FORCE_COLOR: '1' }), true)
  t.equal(await isColored({ FORCE_COLOR: '1', NO_COLOR: '1' }), false)
})

t.test('a reader that closes the pipe is no failure', async (t) => {
  const { child, done } = startCli(['report'], { input: formatLog([createFinding()]) })
  child.stdout.destroy()
  t.match(await done, { code: 0, stderr: /^$/ })
})
