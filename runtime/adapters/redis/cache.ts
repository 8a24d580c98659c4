import { hash } from 'node:crypto'
import { once } from 'node:events'
import { Redis } from 'ioredis'
import type { Logger } from '../../base/environment.ts'
import { type Cache, type CacheEntry, LEASE_MS } from '../../ports/cache.ts'
import { getReconnectDelayMs, subscribeToChannel } from './connection.ts'

const CONNECT_TIMEOUT_MS = 2000
/** A connection that receives no reply for this long is replaced. */
const SOCKET_TIMEOUT_MS = 5000
/** The server id can change while the connection stays open, e.g. when the first replica attaches. */
const SERVER_ID_TTL_MS = 5000
const TAG_LENGTH = 12

/** Value layout: the epoch tag, one of these markers, then the entry's bytes or the lease id. */
const ENTRY_MARKER = '='
const LEASE_MARKER = '?'

const ACQUIRE_LEASES_SCRIPT = `
  for _, key in ipairs(KEYS) do
    if redis.call('getrange', key, 0, ${TAG_LENGTH - 1}) ~= string.sub(ARGV[1], 1, ${TAG_LENGTH}) then
      redis.call('set', key, ARGV[1], 'px', ${LEASE_MS})
    end
  end`

const FILL_ENTRIES_SCRIPT = `
  for index, key in ipairs(KEYS) do
    if redis.call('get', key) == ARGV[1] then
      redis.call('set', key, ARGV[2] .. ARGV[2 * index + 1], 'px', ARGV[2 * index + 2])
    end
  end`

export class RedisCache implements Cache {
  readonly #redis: Redis
  /** The prefix of every key, and the name of the invalidation channel. */
  readonly #prefix: string
  readonly #log: Logger
  /**
   * `run_id` and `master_replid`. They change on a restart or failover, which can restore deleted entries.
   */
  #serverId: Promise<string> | undefined
  readonly #serverIdExpiryTimer = setInterval(() => {
    this.#serverId = undefined
  }, SERVER_ID_TTL_MS).unref()
  #lastError: Error | undefined

  constructor(url: string, namespace: string, log: Logger) {
    this.#log = log
    this.#prefix = `${namespace}:cache:`
    this.#redis = new Redis(url, {
      connectTimeout: CONNECT_TIMEOUT_MS,
      socketTimeout: SOCKET_TIMEOUT_MS,
      // Fail fast: a command must not be queued and later sent to a different server.
      enableOfflineQueue: false,
      maxRetriesPerRequest: 0,
      autoResendUnfulfilledCommands: false,
      retryStrategy: getReconnectDelayMs,
      // A primary that was demoted to a replica receives deletes late.
      reconnectOnError: ({ message }) => message.startsWith('READONLY'),
    })
      .on('error', (error) => {
        this.#lastError = error
      })
      .on('close', () => {
        this.#serverId = undefined
      })
  }

  /** Waits for the first connection attempt. Never rejects: a process can start without the cache. */
  async connect(): Promise<void> {
    if (this.#redis.status === 'ready') return
    await once(this.#redis, 'ready', { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) }).catch(() => {})
  }

  async getEntries(epoch: string, names: readonly string[]): Promise<(Buffer | undefined)[]> {
    const header = (await this.#getEpochTag(epoch)) + ENTRY_MARKER
    const values = await this.#redis.mgetBuffer(this.#toRedisKeys(names))
    return values.map((value) =>
      value?.toString('latin1', 0, header.length) === header ? value.subarray(header.length) : undefined,
    )
  }

  async acquireLeases(epoch: string, names: readonly string[], lease: string): Promise<void> {
    const tag = await this.#getEpochTag(epoch)
    await this.#redis.eval(
      ACQUIRE_LEASES_SCRIPT,
      names.length,
      ...this.#toRedisKeys(names),
      tag + LEASE_MARKER + lease,
    )
  }

  async fillEntries(epoch: string, entries: readonly CacheEntry[], lease: string): Promise<void> {
    const tag = await this.#getEpochTag(epoch)
    const keys = this.#toRedisKeys(entries.map(({ name }) => name))
    const values = entries.flatMap(({ bytes, ttlMs }) => [bytes, ttlMs])
    await this.#redis.eval(
      FILL_ENTRIES_SCRIPT,
      keys.length,
      ...keys,
      tag + LEASE_MARKER + lease,
      tag + ENTRY_MARKER,
      ...values,
    )
  }

  async deleteEntries(names: readonly string[]): Promise<void> {
    const redis = this.#getConnection()
    await Promise.all([
      redis.del(this.#toRedisKeys(names)),
      redis.publish(this.#prefix, JSON.stringify(names)),
    ])
  }

  subscribe(onDelete: (names: readonly string[]) => void, signal: AbortSignal): void {
    const onMessage = (message: string) => onDelete(parseInvalidationMessage(message))
    const subscriber = subscribeToChannel(this.#redis, this.#prefix, onMessage, this.#log)
    signal.addEventListener('abort', () => subscriber.disconnect())
  }

  async ping(): Promise<void> {
    // Use a write, because a replica also responds to PING.
    await this.#getConnection().del(this.#prefix)
  }

  async close(): Promise<void> {
    clearInterval(this.#serverIdExpiryTimer)
    this.#redis.disconnect()
  }

  #toRedisKeys(names: readonly string[]): string[] {
    return names.map((name) => this.#prefix + name)
  }

  #getConnection(): Redis {
    if (this.#redis.status === 'ready') return this.#redis
    const cause = this.#lastError ? ` Last error: ${this.#lastError.message}` : ''
    throw new Error(
      `The cache is not connected: status is "${this.#redis.status}"; expected "ready".${cause}`,
    )
  }

  async #getEpochTag(epoch: string): Promise<string> {
    this.#serverId ??= this.#getConnection()
      .info()
      .then((info) => String(info.match(/^(run_id|master_replid):\w+/gm)))
    const serverId = await this.#serverId.catch((error) => {
      this.#serverId = undefined
      throw error
    })
    return hash('sha1', `${serverId} ${epoch}`, 'base64').slice(0, TAG_LENGTH)
  }
}

function parseInvalidationMessage(message: string): string[] {
  const names: unknown = JSON.parse(message)
  if (Array.isArray(names) && names.every((name) => typeof name === 'string')) return names
  throw new TypeError(`Invalidation message is ${message.slice(0, 100)}; expected a JSON array of strings.`)
}
