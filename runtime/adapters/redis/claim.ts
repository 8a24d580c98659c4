import { Redis } from 'ioredis'
import type { Claim, ClaimStorage } from '../../ports/identity.ts'
import { getReconnectDelayMs } from './connection.ts'

const COMMAND_TIMEOUT_MS = 5000

export class RedisClaimStorage implements ClaimStorage {
  readonly #key: string
  readonly #redis: Redis

  constructor(url: string, namespace: string) {
    this.#key = `${namespace}:cluster`
    this.#redis = new Redis(url, {
      commandTimeout: COMMAND_TIMEOUT_MS,
      socketTimeout: COMMAND_TIMEOUT_MS,
      maxRetriesPerRequest: 0,
      retryStrategy: getReconnectDelayMs,
      reconnectOnError: ({ message }) => message.startsWith('READONLY'),
    }).on('error', () => {})
  }

  async read(): Promise<Claim | undefined> {
    const json = await this.#redis.get(this.#key)
    return json ? JSON.parse(json) : undefined
  }

  async write(claim: Claim): Promise<void> {
    await this.#redis.set(this.#key, JSON.stringify(claim))
  }

  async close(): Promise<void> {
    this.#redis.disconnect()
  }
}
