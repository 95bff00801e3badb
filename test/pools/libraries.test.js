const t = require('tap')
const { startServers } = require('../../fixtures/pools/servers')
const testPoolContract = require('./pool-contract')

t.test('each library', async (t) => {
  const urls = await startServers(t, 'postgres', 'mysql', 'mssql', 'http')
  await testPoolContract(t, 'pg', urls)
  await testPoolContract(t, 'mysql2', urls)
  await testPoolContract(t, 'mysql2 2', urls, 'mysql2')
  await testPoolContract(t, 'mysql2 with callbacks', urls, 'callbacks')
  await testPoolContract(t, 'mysql', urls, 'callbacks')
  await testPoolContract(t, 'knex 0.95 on mysql2', urls, 'knex')
  await testPoolContract(t, 'knex 2 on mysql2', urls, 'knex')
  await testPoolContract(t, 'knex on mysql2', urls, 'knex')
  await testPoolContract(t, 'mssql', urls)
  await testPoolContract(t, 'generic-pool', urls)
  for (const undici of ['undici 5', 'undici 6', 'undici 7', 'undici']) {
    await testPoolContract(t, `${undici} Pool`, urls, 'undici')
    await testPoolContract(t, `${undici} Agent`, urls, 'undici')
  }
  await testPoolContract(t, 'http.Agent', urls)
  await testPoolContract(t, 'http.Agent with a total limit', urls, 'http.Agent')
})
