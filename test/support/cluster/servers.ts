import { randomUUID } from 'node:crypto'
import pg from 'pg'
import { inject } from 'vitest'
import type { ServerUrls } from '../../../deploy/local/servers.ts'

/** The shared servers' URLs. Connect in a hook or a test: module scope runs even when the tests are skipped. */
export const servers = { ...inject('servers') } as ServerUrls

/** Creates an empty PostgreSQL database and returns its URL. */
export async function createDatabase(): Promise<string> {
  const name = `test_${randomUUID().replaceAll('-', '')}`
  const client = new pg.Client(servers.postgres)
  await client.connect()
  try {
    await client.query(`create database ${name}`)
  } finally {
    await client.end()
  }
  return new URL(`/${name}`, servers.postgres).href
}
