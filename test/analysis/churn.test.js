const t = require('tap')
const { requireInternal } = require('../support/package')
const { CHURN_THRESHOLD, ChurnCounter, MAX_REUSABLE_AGE_MS } = requireInternal('analysis/churn')

function isChurn(connectionCount, intervalMs, isDiscarded) {
  const counter = new ChurnCounter()
  for (let index = 0; index < connectionCount; index++) {
    const openTime = index * intervalMs
    counter.addConnection({ index, openTime }, new Set(counter.getReusableConnections(openTime).filter(isDiscarded)))
  }
  return counter.isChurn
}

t.ok(
  isChurn(CHURN_THRESHOLD + 1, 100, () => true),
  'at the threshold'
)
t.notOk(
  isChurn(CHURN_THRESHOLD, 100, () => true),
  'below the threshold'
)
t.notOk(
  isChurn(1000, 0, () => false),
  'a pool that grows'
)
t.notOk(
  isChurn(100, 0, ({ index }) => index === 0),
  'a discarded connection counts once'
)
t.notOk(
  isChurn(100, MAX_REUSABLE_AGE_MS + 1, () => true),
  'keep-alive would have timed out'
)
