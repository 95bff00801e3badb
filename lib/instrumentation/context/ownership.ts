import { AsyncLocalStorage } from 'node:async_hooks'
import { BACKGROUND, type Context, type Owner } from './owner'

export const ownerStorage = new AsyncLocalStorage<Context | undefined>({ name: 'fastify-loopwatch' })

/** The owner in the async context. */
export const getCurrentOwner = (): Owner => ownerStorage.getStore()?.owner ?? BACKGROUND
