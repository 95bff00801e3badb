// Measures the CPU time that a request spends in sync calls and in `require`, which the budget excludes.

import { now } from '../instrumentation/clock'
import { getCurrentOwner } from '../instrumentation/context/ownership'
import type { CallObserver } from '../instrumentation/patches/sync-calls'
import { isLoadingModule, isRequiring, type RequireListener, trackModuleLoading } from './module-loading'
import { recorder, syncCalls } from './monitor-access'

/** A read of the CPU clock that takes longer than this was preempted. */
const MAX_CLOCK_READ_MS = 0.05

const readCpuMs = () => recorder.clock?.read().cpuMs ?? 0

const isMeasured = () => recorder.clock !== undefined && !getCurrentOwner().isBackground && !isRequiring()

const observer: CallObserver = {
  get isPaused() {
    return isLoadingModule()
  },
  onCall() {
    if (!isMeasured()) return () => {}
    const startCpuMs = readCpuMs()
    return () => {
      const end = now()
      // The difference of two reads omits the cost of one read, so add it.
      recorder.buffer.getCallTimes().callCpuMs += readCpuMs() - startCpuMs + Math.min(now() - end, MAX_CLOCK_READ_MS)
    }
  }
}

const timeRequire: RequireListener = () => {
  if (!isMeasured()) return undefined
  const [start, startCpuMs] = [now(), readCpuMs()]
  return () => {
    const time = recorder.buffer.getCallTimes()
    time.loadMs += now() - start
    time.loadCpuMs += readCpuMs() - startCpuMs
  }
}

/** Call once per process. */
export function startTiming(): void {
  trackModuleLoading(timeRequire)
  syncCalls.observer = observer
}
