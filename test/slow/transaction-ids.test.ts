import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { findPostgresBinDirectory, POSTGRES_USER } from '../../deploy/local/postgres-program.ts'
import { startDedicatedPostgres } from '../support/cluster/dedicated-server.ts'
import { connectPostgres } from '../support/cluster/replication.ts'
import { intercept } from '../support/faults/intercept.ts'
import { createItemCluster, waitForDisplayedItem } from '../support/fixtures/item-cluster.ts'

const execFileAsync = promisify(execFile)

test('the visibility barrier checks the unsigned id of a transaction above 2^31', async () => {
  const server = await startDedicatedPostgres({ autovacuum: false })
  const dataDirectory = join(server.dir, 'data')
  const admin = await connectPostgres(server.url)
  await admin.query('vacuum freeze')
  await admin.end()
  await server.stop()
  const resetWal = join(await findPostgresBinDirectory(), 'pg_resetwal')
  await execFileAsync(resetWal, ['-x', '0x90000000', '-u', '0x90000000', dataDirectory], {
    ...POSTGRES_USER,
    cwd: server.dir,
  })
  await server.start()

  const cluster = await createItemCluster({ variant: 'options', sources: { main: server.url } })
  try {
    const checkedIds = []
    const wrap = (ports) => {
      intercept(ports.getDatabase({ name: 'main' }), 'filterInvisibleTransactions', (filter, ids) => {
        checkedIds.push(...ids)
        return filter()
      })
      return ports
    }
    const thor = await cluster.start({ wrap })
    await thor.waitUntilReady()
    const [{ id }] = await cluster.sql(
      'update price set amount = 11 where item_id = 1 returning xmin::text as id',
    )
    await waitForDisplayedItem(thor, 1, { price: { amount: 11 } })
    expect(Number(id)).toBeGreaterThan(2 ** 31)
    expect(checkedIds).toContain(Number(id))
  } finally {
    await cluster.close()
    await server.discard()
  }
})
