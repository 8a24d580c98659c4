import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { startPostgres } from '../../../deploy/local/postgres.ts'

async function startInTemporaryDirectory(startServer, options) {
  const dir = await mkdtemp(join(tmpdir(), 'thor-server-'))
  const removeDirectory = () => rm(dir, { recursive: true })
  try {
    const server = await startServer({ dir, ...options })
    return Object.assign(server, { dir, discard: () => server.kill().then(removeDirectory) })
  } catch (error) {
    await removeDirectory()
    throw error
  }
}

/** Starts a server that the test may kill, wipe or reconfigure. It is discarded when the test finishes. */
export async function startDedicatedServer(startServer, options = {}) {
  const server = await startInTemporaryDirectory(startServer, options)
  onTestFinished(server.discard)
  return server
}

/** Starts a dedicated PostgreSQL server that runs until `discard`, so several tests can share it. */
export const startDedicatedPostgres = (settings = {}) =>
  startInTemporaryDirectory(startPostgres, { settings })
