const { once } = require('node:events')
const { readFile } = require('node:fs/promises')
const { promisify } = require('node:util')
const { Worker } = require('node:worker_threads')
const pbkdf2 = promisify(require('node:crypto').pbkdf2)

const WORKER_FILE = require.resolve('./sales-report')

function hashPassword(password) {
  return pbkdf2(password, 'salt', 400_000, 32, 'sha512')
}

function loadTerms() {
  return readFile(require.resolve('../LICENSE'), 'utf8')
}

async function buildSalesReport(orderCount) {
  const [report] = await once(new Worker(WORKER_FILE, { workerData: orderCount }), 'message')
  return report
}

module.exports = async function registerRoutes(app) {
  app.post('/login', async (request) => ({ ok: (await hashPassword(request.body.password)).length > 0 }))
  app.get('/terms', async () => loadTerms())
  app.get('/reports/:year', async () => buildSalesReport(80_000))
}
