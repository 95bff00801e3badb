const { startApp, waitUntil } = require('../../support/app')

const FILE = 'alerts/app.js'
const WINDOW_MS = 2000
const OFF = { lagMs: false, utilization: false, blockedShare: false, threadPoolWaitMs: false, poolWaitMs: false }

const startAlertingApp = (t, alerts, env) =>
  startApp(t, FILE, { options: { alerts: { windowMs: WINDOW_MS, ...alerts } }, env })
const selectAlerts = (alerts, name) => alerts.filter((alert) => alert.name === name)

const waitForAlert = (app, name, state) =>
  waitUntil(
    () => selectAlerts(app.alerts, name).find((alert) => alert.state === state),
    () => `${name} ${state} among ${JSON.stringify(app.alerts)}\n${app.stderr}`
  )

module.exports = { FILE, selectAlerts, waitForAlert, OFF, startAlertingApp, WINDOW_MS }
