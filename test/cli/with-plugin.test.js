const t = require('tap')
const { startApp, waitUntil } = require('../support/app')
const { getReport, runCli } = require('./run')

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)

t.test("the report of a real log adds up to the plugin's findings, held back or not", async (t) => {
  const app = await startApp(t, 'logs/stalling-app.js')
  const blockLoop = (ms) => app.get(`/recovers?ms=${ms}`).then(() => app.get('/innocent/1'))
  await waitUntil(() => blockLoop(700).then(() => app.stderr.includes('"kind":"hang"')))
  for (const ms of [120, 120, 120, 120, 700]) await blockLoop(ms)
  await app.close()
  const blocks = app.of('block').filter(({ request }) => request?.route === '/recovers')
  const report = await getReport(app.stderr + app.stdout, '--route', '/recovers')
  const problems = report.problems.filter(({ kind }) => kind === 'block')
  t.same(report.warnings, [])
  t.match(problems[0].origin, { function: 'blockLoop' })
  t.equal(sum(problems.map(({ count }) => count)), blocks.length)
  t.ok(Math.abs(sum(problems.map(({ totalMs }) => totalMs)) - sum(blocks.map(({ durationMs }) => durationMs))) < 1)
  t.match(app.stdout, 'loopwatchRepeats')
  t.notMatch((await getReport(app.stderr + app.stdout)).problems.map(({ kind }) => kind).join(), 'hang')
})

t.test('top reads a real snapshot, and a process killed in a hang is in the report', async (t) => {
  const app = await startApp(t, 'logs/stalling-app.js')
  await app.get('/recovers?ms=300')
  await app.next('block')
  t.match(await runCli(['top', `${app.url}/snapshot`, '--once']), {
    code: 0,
    stdout: new RegExp(`finding block.*GET /recovers[^]*pid ${app.child.pid} \\| lag p50`)
  })

  app.get('/sticks').catch(() => {})
  const getHangs = () =>
    app.logs().filter(({ loopwatch }) => loopwatch?.kind === 'hang' && loopwatch.request?.route === '/sticks')
  await waitUntil(() => getHangs().length >= 2)
  app.child.kill('SIGKILL')
  await app.ended
  const { problems } = await getReport(`${app.stdout}\n${app.stderr}`, '--route', '/sticks')
  t.match(problems, [{ kind: 'hang', count: 1, totalMs: getHangs().at(-1).loopwatch.durationMs }])
})
