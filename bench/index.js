// Runs every benchmark but the soak, one after the other, on the Node that runs this. Keep the machine otherwise idle.

const { execFileSync } = require('node:child_process')

const withDatabase = process.env.POSTGRES_URL ? ['pools'] : []

for (const name of [
  'cpu',
  'footprint',
  'incidents',
  'summaries',
  'scale',
  'guard',
  'report',
  'protect',
  ...withDatabase
]) {
  execFileSync(process.execPath, [require.resolve(`./${name}`)], { stdio: 'inherit' })
}
