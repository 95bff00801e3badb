import { LoopwatchError } from '../model/errors'
import {
  createCannotWatchError,
  hasMethods,
  type Library,
  type LibraryAdapter,
  type OnFailure,
  type PoolAdapter,
  type Undo
} from './adapter'
import { genericPool } from './adapters/generic-pool'
import { knex } from './adapters/knex'
import { mongodb } from './adapters/mongodb'
import { mssql } from './adapters/mssql'
import { mysql, mysql2 } from './adapters/mysql'
import { pg } from './adapters/pg'
import { piscina } from './adapters/piscina'
import { redis } from './adapters/redis'
import { sequelize } from './adapters/sequelize'
import { typeorm } from './adapters/typeorm'
import { undici } from './adapters/undici'
import { httpAgent } from './channels/http-agent'
import { postgres } from './channels/postgres'

const LIBRARIES: Library[] = [
  pg,
  postgres,
  mysql,
  mysql2,
  mssql,
  mongodb,
  redis,
  knex,
  typeorm,
  sequelize,
  genericPool,
  piscina,
  undici,
  httpAgent
]

export interface ResolvedPool extends Pick<LibraryAdapter, 'channelKey'> {
  library: string
  adapter: PoolAdapter
}

/** Only the type: a wrong argument is often a connection string, or a configuration with a password. */
function describeType(value: unknown): string {
  if (value === null || value === undefined) return String(value)
  if (typeof value !== 'object') return `a ${typeof value}`
  return `an instance of ${Object.getPrototypeOf(value)?.constructor?.name || 'Object'}`
}

/** An unsupported version with the shape of a supported one may throw anywhere. */
function runWithCodedErrors<Result>(callback: () => Result): Result {
  try {
    return callback()
  } catch (cause) {
    if (cause instanceof LoopwatchError) throw cause
    throw Object.assign(createCannotWatchError('its structure matches no supported version of its library'), { cause })
  }
}

/** Applies all of an adapter's changes, or none. */
function toPoolAdapter(adapter: LibraryAdapter, onFailure: OnFailure): PoolAdapter {
  const undoSafely = (undo: Undo) => {
    try {
      undo()
    } catch (error) {
      onFailure(error)
    }
  }
  return {
    counts: () => runWithCodedErrors(() => adapter.counts()),
    observe: (ask) =>
      runWithCodedErrors(() => {
        using changes = new DisposableStack()
        for (const undo of adapter.observe?.(ask, onFailure) ?? []) changes.adopt(undo, undoSafely)
        const applied = changes.move()
        return () => applied.dispose()
      })
  }
}

export function resolvePool(pool: unknown, onFailure: OnFailure): ResolvedPool {
  if (hasMethods(pool, 'counts', 'observe')) return { library: 'pool', adapter: pool as PoolAdapter }
  for (const { name, createAdapter } of Object(pool) === pool ? LIBRARIES : []) {
    const adapter = runWithCodedErrors(() => createAdapter(pool as object))
    if (adapter !== undefined)
      return { library: name, channelKey: adapter.channelKey, adapter: toPoolAdapter(adapter, onFailure) }
  }
  const accepted = [...LIBRARIES.map(({ name }) => name), 'an adapter with counts() and observe()']
  throw new LoopwatchError('LOOPWATCH_ERR_UNKNOWN_POOL', describeType(pool), accepted)
}
