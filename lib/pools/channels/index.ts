import { observeHttpAgents } from './http-agent'
import { observeMssql } from './mssql'
import { observeMysql2 } from './mysql2'
import type { ChannelObserver, ObserverContext } from './observer'
import { observePostgres } from './postgres'
import { observeRedis } from './redis'
import { observeUndici } from './undici'

/** The libraries whose pools are watched without `watchPool()`. Each key names one automatic pool. */
export const CHANNEL_OBSERVERS: Record<string, (context: ObserverContext) => ChannelObserver> = {
  'postgres.js': observePostgres,
  'http.Agent': observeHttpAgents,
  undici: observeUndici,
  mysql2: observeMysql2,
  mssql: observeMssql,
  redis: observeRedis
}
