const t = require('tap')
const { requireInternal } = require('../support/package')
const { Accounts } = requireInternal('protect/accounts')
const { CostEstimator } = requireInternal('protect/cost-estimator')

function createRoute(operation, base) {
  const route = { name: { method: 'POST', route: '/graphql', operation }, base }
  return Object.assign(route, { countedAs: route })
}

/** Returns a function that runs one request, and returns the operation under which it was scheduled. */
function createSender() {
  const base = createRoute()
  const routes = new Map()
  const getRoute = (name) => routes.getOrInsertComputed(name, () => createRoute(name, base))
  const accounts = new Accounts(() => getRoute('(other)'))
  return (operation, { parsingMs = 0.01, handlerMs = 0.1, isNamedLate = false } = {}) => {
    const route = getRoute(operation)
    const onArrival = accounts.resolveRequest(base, undefined)
    const onNaming = accounts.resolveRequest(isNamedLate ? base : route, parsingMs)
    if (Boolean(onArrival) === Boolean(onNaming)) throw new Error('The request was not scheduled exactly once.')
    const account = onArrival ?? onNaming
    const { isCostly } = account
    for (const started of new Set([account, onNaming && !isNamedLate ? accounts.get(route) : account]))
      started.countStart()
    accounts.charge(route, parsingMs + handlerMs)
    return [account.route.name.operation, isCostly]
  }
}

const repeat = (count, send) => Array.from({ length: count }, (_, index) => send(index)).at(-1)

t.test('a costly operation is queued, and a cheap one of the same route is not', async (t) => {
  const send = createSender()
  t.same(
    repeat(5, () => [send('Export', { handlerMs: 100 }), send('Me')]),
    [
      ['Export', true],
      ['Me', false]
    ]
  )
})

t.test('new names share one account', async (t) => {
  const send = createSender()
  t.same(
    repeat(5, (index) => send(`Name${index}`, { handlerMs: 100 })),
    ['(other)', true]
  )
})

t.test('the route is queued as a whole if parsing is what costs, until it no longer is', async (t) => {
  const send = createSender()
  t.same(
    repeat(5, () => send('Big', { parsingMs: 100 })),
    [undefined, true]
  )
  t.same(
    repeat(10, () => send('Big', { handlerMs: 100 })),
    ['Big', true]
  )
})

t.test('an operation that is named only at its handler is queued as its route', async (t) => {
  const send = createSender()
  t.same(
    repeat(5, () => send('Late', { handlerMs: 100, isNamedLate: true })),
    [undefined, true]
  )
})

t.test('one outlier does not set the cost, and repeated blocks do', async (t) => {
  const estimate = (samples) => {
    const estimator = new CostEstimator()
    for (const ms of samples) {
      estimator.startCount++
      estimator.record(ms)
    }
    return estimator.robustMeanMs
  }
  t.equal(estimate([1500]), 0)
  t.equal(estimate([2, 2, 2, 1500]), 3.5)
  t.equal(estimate([100, 100]), 100)
  t.equal(estimate([...Array(16).fill(100), ...Array(16).fill(2)]), 2)
})
