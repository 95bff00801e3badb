const { join } = require('node:path')
const t = require('tap')
const { findMarkedLine } = require('../../../fixtures/spin')
const { FIXTURES, startApp } = require('../../support/app')

const FILE = join(FIXTURES, 'sync-io/sqlite.js')

async function assertOrigins(t, names, env) {
  const app = await startApp(t, FILE, { env: { DATABASE: join(t.testdir(), 'database'), ...env } })
  await app.get('/load')
  for (const name of names) {
    t.match((await app.get(`/${name}`)).body, /database is locked/)
    const { origin } = await app.next('block', ({ request }) => request?.route === `/${name}`)
    t.match(origin, { file: FILE, line: findMarkedLine(FILE, name), approximate: undefined }, name)
  }
}

t.test('a query has its exact origin in node:sqlite, and in better-sqlite3 that loads after ready()', (t) =>
  assertOrigins(t, ['exec', 'all', 'iterate', 'tag-all', 'tag-iterate', 'better-get', 'better-iterate'])
)

t.test('so it does in better-sqlite3 that loads before', (t) => assertOrigins(t, ['better-get'], { LOAD_EARLY: '1' }))
