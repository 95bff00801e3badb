// The guard's interface to the monitor of this thread.

import { setImmediate } from '../instrumentation/clock'
import type { Owner } from '../instrumentation/context/owner'
import type { AllowRule } from '../model/allow-rule'
import type { App } from '../runtime/app'
import { monitor } from '../runtime/monitor'
import type { Probe } from '../runtime/probe'

/** Disposing of the result removes `probe`. */
export const addProbe = (probe: Probe): Disposable => monitor.addProbe(probe)

export const { recorder, syncCalls } = monitor

export const getProbes = (): readonly Probe[] => monitor.probes

export const getWatchedApps = (): App[] => monitor.apps.watching

export const watchApp = (app: App): void => monitor.watch(app)

export const getPluginAllowRules = ({ route }: Owner): AllowRule[] =>
  monitor.apps.get(route.appId)?.settings.allow ?? []

/** Delivers pending events synchronously, for use in an `exit` listener. */
export const flushMonitor = (): void => monitor.flush()

/** Resolves when the probes have received every event up to the end of the current event-loop iteration. */
export const waitForMonitor = (): Promise<void> => new Promise((resolve) => setImmediate(() => monitor.settle(resolve)))
