// `node --import fastify-loopwatch/register`: registers the plugin on every Fastify instance.

import { loadOutsideSandbox } from './runtime/load'

type Preload = typeof import('./fastify/preload')

loadOutsideSandbox('fastify/preload', (): Preload => require('./fastify/preload')).preload(process.env)
