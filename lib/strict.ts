// `node --import fastify-loopwatch/strict --test`, or a set-up file of Jest or Vitest: guards every Fastify instance.

import type { Runner } from './testing/guard-suite'
import { loadGuards } from './testing/load'
import type { Jest, Vitest } from './testing/test-hooks'

function detectRunner(globals: Partial<Jest> & { __vitest_index__?: Vitest }): Runner | undefined {
  // Vitest has no globals by default, and CommonJS cannot import it. Vitest exposes this object as `import.meta.vitest`.
  if (globals.__vitest_index__ !== undefined) return { vitest: globals.__vitest_index__ }
  return globals.afterAll && globals.expect && { jest: globals as Jest }
}

const { guardSuite, prepareRealm } = loadGuards()
prepareRealm(globalThis)
guardSuite(globalThis, detectRunner(globalThis as object))
