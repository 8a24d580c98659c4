import { join } from 'node:path'
import { startKafka } from './kafka.ts'
import { startMongo } from './mongo.ts'
import { startShardedMongo } from './mongo-topologies.ts'
import { startPostgres } from './postgres.ts'
import { InstallError } from './program.ts'
import { startRedis } from './redis.ts'
import type { Server, ServerSettings } from './server.ts'

const DEFAULT_STARTERS = { postgres: startPostgres, kafka: startKafka, mongo: startMongo, redis: startRedis }

export type ServerName = keyof typeof DEFAULT_STARTERS
export type ServerUrls = Record<ServerName, string>

export interface Servers extends Record<ServerName, Server> {
  urls: ServerUrls
  stop(): Promise<void>
  kill(): Promise<void>
}

export interface ServersOptions {
  /** Each server uses a subdirectory of it. */
  dir: string
  settings?: Partial<Record<ServerName, ServerSettings>>
  /** Whether MongoDB is a sharded cluster instead of a replica set. */
  sharded?: boolean
}

/** Starts all four servers concurrently. If any fails to start, the others are stopped. */
export async function startServers({ dir, settings, sharded }: ServersOptions): Promise<Servers> {
  const starters = sharded ? { ...DEFAULT_STARTERS, mongo: startShardedMongo } : DEFAULT_STARTERS
  const servers = {} as Record<ServerName, Server>
  const urls = {} as ServerUrls
  const terminateAll = async (method: 'stop' | 'kill') => {
    await Promise.all(Object.values(servers).map((server) => server[method]()))
  }

  const outcomes = await Promise.allSettled(
    (Object.keys(DEFAULT_STARTERS) as ServerName[]).map(async (name) => {
      servers[name] = await starters[name]({ dir: join(dir, name), settings: settings?.[name] })
      urls[name] = servers[name].url
    }),
  )
  const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : []))
  if (errors.length > 0) {
    await terminateAll('stop')
    throw new StartError(errors)
  }
  return { ...servers, urls, stop: () => terminateAll('stop'), kill: () => terminateAll('kill') }
}

/** Lists every failure, so that all can be fixed before the next attempt. */
export class StartError extends AggregateError {
  override name = 'StartError'

  constructor(errors: Error[]) {
    super(errors, errors.map((error) => error.message).join('\n'))
  }

  get hasOnlyInstallErrors(): boolean {
    return this.errors.every((error) => error instanceof InstallError)
  }
}
