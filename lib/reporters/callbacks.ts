import { runSafely } from '../instrumentation/failure'
import { cloneData } from '../model/copy'
import type { LoopwatchOptions } from '../model/options'
import type { Reporter } from './reporter'

export const createCallbackReporter = (
  getOptions: () => LoopwatchOptions,
  onFailure: (error: unknown, callbackName?: string) => void
): Reporter => ({
  finding(_finding, { copy }) {
    const { onFinding } = getOptions()
    if (onFinding !== undefined) runSafely(() => onFinding(copy()), 'onFinding', onFailure)
  },
  alert: (alert) => void runSafely(() => getOptions().onAlert?.(cloneData(alert)), 'onAlert', onFailure)
})
