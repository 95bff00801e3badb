const t = require('tap')
const { requireInternal } = require('../support/package')
const { checkOptions } = requireInternal('model/options')

t.test('bad alert options are refused by name', async (t) => {
  for (const [alerts, message] of [
    [true, '"alerts" must be false or an object, but is true'],
    [null, '"alerts" must be an object'],
    [{ lagMs: '100' }, '"alerts.lagMs" must be false or a number'],
    [{ lagMs: Number.NaN }, '"alerts.lagMs"'],
    [{ poolWaitMs: true }, '"alerts.poolWaitMs"'],
    [{ utilization: 90 }, '"alerts.utilization" must be false or a number from 0.001 to 0.999, but is 90'],
    [{ blockedShare: 0 }, '"alerts.blockedShare"'],
    [{ windowMs: 10 }, '"alerts.windowMs" must be a number from 2000']
  ]) {
    t.throws(() => checkOptions({ alerts }), { code: 'LOOPWATCH_ERR_INVALID_OPTION', message })
  }
  t.throws(() => checkOptions({ alerts: { lag: 100 } }), {
    code: 'LOOPWATCH_ERR_UNKNOWN_OPTION',
    message: 'alerts.lag'
  })
  t.same(checkOptions({ alerts: { lagMs: undefined, utilization: false } }), { alerts: { utilization: false } })
})
