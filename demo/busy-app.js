// A search takes a few milliseconds, far below the block threshold. Steady traffic still keeps the loop busy.

const PRODUCT_NAMES = Array.from({ length: 20_000 }, (_, id) => `Product ${id}`)

function scoreProducts(query) {
  const scores = []
  for (const name of PRODUCT_NAMES) {
    let score = 0
    for (const character of name) if (query.includes(character)) score++
    scores.push(score)
  }
  return scores
}

module.exports = async function registerRoutes(app) {
  app.get('/search', async ({ query }) => ({ bestScore: Math.max(...scoreProducts(query.q)) }))
}
