import { loadOutsideSandbox } from '../runtime/load'

type Guards = typeof import('./guards')

export const loadGuards = (): Guards => loadOutsideSandbox('testing/guards', (): Guards => require('./guards'))
