const { pbkdf2Sync } = require('node:crypto')
const { readFileSync } = require('node:fs')
const { buildSalesReport } = require('./sales-report')

function hashPassword(password) {
  return pbkdf2Sync(password, 'salt', 400_000, 32, 'sha512')
}

function loadTerms() {
  return readFileSync(require.resolve('../LICENSE'), 'utf8')
}

module.exports = async function registerRoutes(app) {
  app.post('/login', async (request) => ({ ok: hashPassword(request.body.password).length > 0 }))
  app.get('/terms', async () => loadTerms())
  app.get('/reports/:year', async () => buildSalesReport(80_000))
}
