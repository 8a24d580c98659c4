import { rmSync } from 'node:fs'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type ServerUrls, startServers } from './servers.ts'

/** High connection limits for concurrent tests, and no fsync. */
const TEST_SETTINGS = {
  postgres: { fsync: 'off', max_connections: 500, max_replication_slots: 200, max_wal_senders: 200 },
  mongo: { enableTestCommands: true },
  redis: { appendonly: 'no' },
}

/**
 * Starts servers for tests. Their data is in a temporary directory that is deleted when this process exits.
 */
export async function startTemporaryServers(): Promise<{ urls: ServerUrls; discard(): Promise<void> }> {
  const dir = await mkdtemp(join(tmpdir(), 'thor-servers-'))
  process.once('exit', () => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }))
  const { urls, kill } = await startServers({ dir, settings: TEST_SETTINGS })
  return { urls, discard: kill }
}
