// TypeORM acquires every connection from its driver's pool explicitly, even for one query, so two queries of one request
// could be reported as a self-deadlock. The creator of the query runner distinguishes a query from a transaction.

import type { AnyFunction } from '../../instrumentation/patches/patch'
import { captureStack } from '../../instrumentation/stacks/stack'
import { isAppFrame } from '../../model/frames'
import { sumBy } from '../../model/math'
import { createCannotWatchError, hasMethods, type Library, type LibraryAdapter, type PoolReading } from '../adapter'
import { mysql, mysql2 } from './mysql'
import { pg } from './pg'
import { wrapMethod } from './wrap-method'

interface Driver {
  master?: object
  slaves?: object[]
  pool?: object
  poolCluster?: { _nodes: Record<string, { pool: object }> }
}

function createAdapters({ master, slaves = [], pool, poolCluster }: Driver): LibraryAdapter[] {
  const pools = poolCluster ? Object.values(poolCluster._nodes).map((node) => node.pool) : [master ?? pool, ...slaves]
  return pools.map((member) => {
    const adapter = member && (pg.createAdapter(member) ?? mysql.createAdapter(member) ?? mysql2.createAdapter(member))
    if (!adapter) throw createCannotWatchError('a DataSource must use the pg, mysql or mysql2 driver')
    return adapter
  })
}

function sumReadings(readings: PoolReading[]): PoolReading {
  return {
    limit: sumBy(readings, ({ limit }) => limit),
    ...(readings.length > 1 && { partitionLimit: Math.min(...readings.map(({ limit }) => limit)) }),
    idle: sumBy(readings, ({ idle = 0 }) => idle),
    used: sumBy(readings, ({ used = 0 }) => used)
  }
}

/** Whether application code will run while the query runner that is being created holds its connection. */
function isCreatedForApp(createQueryRunner: Function): boolean {
  const [dataSource, creator] = captureStack(createQueryRunner, 2)
  if (dataSource === undefined || creator === undefined) return false
  // In a bundle, TypeORM's own frames are classified as the application's.
  return creator.function === 'transaction' || (isAppFrame(creator) && creator.file !== dataSource.file)
}

export const typeorm: Library = {
  name: 'typeorm',
  createAdapter(target) {
    if (!hasMethods(target, 'createQueryRunner', 'initialize') || !('driver' in target)) return undefined
    const { driver, isInitialized } = target as { driver: Driver; isInitialized?: boolean }
    if (!isInitialized) throw createCannotWatchError('a DataSource has no pool until initialize() has finished')
    const adapters = createAdapters(driver)
    return {
      counts: () => sumReadings(adapters.map((adapter) => adapter.counts())),
      *observe(ask, onFailure) {
        let returnedBy: 'app' | 'library' = 'library'
        const wrapAppConnect = (connect: AnyFunction): AnyFunction =>
          function (...args) {
            returnedBy = 'app'
            try {
              return connect.apply(this, args)
            } finally {
              returnedBy = 'library'
            }
          }
        for (const [index, adapter] of adapters.entries()) {
          const partition = adapters.length > 1 ? String(index) : undefined
          yield* adapter.observe?.((options) => ask({ caller: options?.caller, returnedBy, partition }), onFailure) ??
            []
        }
        yield wrapMethod(driver, 'createQueryRunner', (createQueryRunner) => {
          return function caller(...args) {
            const runner = createQueryRunner.apply(this, args) as { connect: AnyFunction }
            try {
              if (isCreatedForApp(caller)) runner.connect = wrapAppConnect(runner.connect)
            } catch (error) {
              onFailure(error)
            }
            return runner
          }
        })
      }
    }
  }
}
