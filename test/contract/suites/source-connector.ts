import { beforeAll, describe, expect, test } from 'vitest'
import { DirtySet } from '../../../actors/routing/dirty-set.ts'
import { createChangeCapture } from '../../../runtime/change-capture/change-capture.ts'
import {
  getBoundRoute,
  getSection,
  itemView,
  toSectionSet,
} from '../../support/fixtures/compiled-item-view.ts'
import { getSchemaStatements } from '../../support/fixtures/item-schema.ts'
import { createMemoryServices } from '../../support/memory-services.ts'
import { waitUntil } from '../../support/wait-until.ts'
import { runInBackground } from './helpers.ts'

const LARGE_KEY = '9007199254740993'
const FIRST_MARKER_ID = 1000

/**
 * What every `SourceConnector` must do. `getHarness` returns a `connector` on an empty database, `sql` to run
 * a statement there, `commitTransaction`, which returns its token, and `redeliversBatches`.
 * An optional `configure` prepares the tables as their owner would.
 */
export function defineSourceConnectorContract(getHarness) {
  let connector
  let database
  let sql

  beforeAll(async () => {
    const harness = getHarness()
    ;({ connector, sql } = harness)
    database = connector.database
    for (const statement of getSchemaStatements('labels')) await sql(statement)
    await sql("insert into seller values (1, 'm'), (2, 'n')")
    await sql(
      `insert into item (id, name, seller_id) values (10, 'ten', 1), (2, '둘', 1), (3, 'three', 2), (${LARGE_KEY}, 'large', null)`,
    )
    await sql("insert into price values (2, 12345678901234567890.10, '2027-01-04 09:00:00.123+09')")
    await harness.configure?.()
  })

  describe('SourceConnector', () => {
    test('finds no error in a valid configuration', async () => {
      const diagnostics = await connector.checkConfiguration()
      expect(diagnostics.filter(({ severity }) => severity === 'error')).toEqual([])
    })

    test('describes the tables', async () => {
      const tables = await connector.introspectSchema()
      expect(tables.map(({ name }) => name)).toEqual(['item', 'price', 'seller'])
      expect(tables[2]).toMatchObject({
        uniqueKeys: [['id']],
        columns: [
          { name: 'id', keyType: 'integer', isNullable: false },
          { name: 'name', keyType: 'text', isNullable: true },
          { name: 'active', isNullable: true },
        ],
      })
    })
  })

  describe('SourceDatabase', () => {
    const listKeys = (query) => database.listKeys(itemView, { limit: 10, ...query })

    test('reads sections in request order, with exact values and its own clock', async () => {
      const before = await database.getCurrentTime()
      const { now, rows } = await database.readSections(itemView, [
        { section: getSection('price'), keys: ['2', '404'] },
        { section: getSection('core'), keys: [LARGE_KEY] },
        { section: getSection('seller'), keys: [LARGE_KEY] },
      ])
      expect(rows).toEqual([
        [{ key: 2n, amount: '12345678901234567890.10', until: new Date('2027-01-04T00:00:00.123Z') }],
        [{ key: BigInt(LARGE_KEY), name: 'large', listed: true, ends_at: null }],
        [],
      ])
      expect(+now).toBeGreaterThanOrEqual(+before)
      expect(+now).toBeLessThanOrEqual(+(await database.getCurrentTime()))
    })

    test('attributes a failed read to its section, and stays usable', async () => {
      const query = { fragments: ['select 1 / (id - 2) as key from item where id ', ''], parameters: [] }
      const validRequest = { section: getSection('core'), keys: ['2'] }
      const failingRequest = { section: { ...getSection('price'), query }, keys: ['2'] }
      await expect(database.readSections(itemView, [validRequest, failingRequest])).rejects.toMatchObject({
        failedStage: 'load:price',
        message: 'division by zero',
      })
      expect((await database.readSections(itemView, [validRequest])).rows[0]).toHaveLength(1)
    })

    test('pages through keys in order, within bounds', async () => {
      expect(await listKeys({ limit: 2 })).toEqual(['2', '3'])
      expect(await listKeys({ after: '3' })).toEqual(['10', LARGE_KEY])
      expect(await listKeys({ from: '3', to: '10' })).toEqual(['3', '10'])
      expect(await listKeys({ candidateKeys: ['10', '404'] })).toEqual(['10'])
    })

    test('looks up the keys of a fan-out, for one value or several', async () => {
      const route = getBoundRoute('seller', 'seller')
      expect(await listKeys({ fanOut: { route, values: ['1'] } })).toEqual(['2', '10'])
      expect(await listKeys({ fanOut: { route, values: ['1', '2'] }, after: '2' })).toEqual(['3', '10'])
    })

    test('estimates the key count, and reports a committed transaction as visible', async () => {
      const transaction = await getHarness().commitTransaction()
      await sql('analyze item')
      expect(await database.estimateKeyCount(itemView)).toBe(4)
      expect(await database.listActiveTransactions()).not.toContain(transaction)
      expect(await database.filterInvisibleTransactions([transaction])).toEqual([])
    })
  })

  describe('ChangeSource, through ChangeCapture', () => {
    const services = createMemoryServices()
    const { checkpoints } = services
    let capture
    let nextMarkerId = FIRST_MARKER_ID

    beforeAll(async () => {
      capture = createChangeCapture(connector, services)
      await capture.prepare()
    })

    const runCapture = (handle) => runInBackground((signal) => capture.run(handle, signal))
    const getEpoch = async () => (await checkpoints.listStreams())[0]?.epoch
    const isMarker = ({ table, after }) => table === 'price' && after?.item_id >= FIRST_MARKER_ID

    /** Inserts marker rows until one appears in `changes`, and returns its index. */
    const insertMarker = (changes) =>
      waitUntil(async () => {
        const id = String(nextMarkerId++)
        await sql(`insert into price (item_id) values (${id})`)
        const findIndex = () => changes.findIndex(({ after }) => after?.item_id === id)
        await waitUntil(() => expect(findIndex()).not.toBe(-1), 2000)
        return findIndex()
      })

    /** Returns what `statements` make dirty. A marker on each side delimits their part of the stream. */
    async function captureDirtySet(...statements) {
      const changes = []
      const task = runCapture(async (batch) => void changes.push(...batch.changes))
      const startIndex = await insertMarker(changes)
      for (const statement of statements) await sql(statement)
      const endIndex = await insertMarker(changes)
      await task.stop()
      const dirtySet = new DirtySet(itemView)
      for (const change of changes.slice(startIndex + 1, endIndex).filter((change) => !isMarker(change)))
        for (const route of itemView.boundRoutes)
          if (route.table === change.table) dirtySet.add(route, change)
      return dirtySet
    }

    test('starts an epoch, with no alarm, when it first streams', async () => {
      runCapture(async () => {})
      await waitUntil(async () =>
        expect(await checkpoints.listStreams()).toMatchObject([
          { id: 'source:main', cause: 'Streaming began.', lost: false },
        ]),
      )
    })

    test('reports inserts, deletes, and both keys of a row whose key changes', async () => {
      const { keys } = await captureDirtySet(
        'insert into price values (20, 1)',
        'update price set item_id = 21 where item_id = 2',
        `delete from item where id = ${LARGE_KEY}`,
      )
      const price = toSectionSet('price')
      expect(Object.fromEntries(keys)).toEqual({
        2: price,
        20: price,
        21: price,
        [LARGE_KEY]: toSectionSet('core', 'seller'),
      })
    })

    test('shows which columns an update changed, however long their values', async () => {
      const { keys, fanOuts } = await captureDirtySet(
        'update item set views = 1 where id = 2',
        "update item set name = repeat('long', 10000) where id = 3",
        'update item set seller_id = null where id = 10',
        "update seller set name = 'new' where id = 2",
      )
      expect(Object.fromEntries(keys)).toEqual({ 3: toSectionSet('core'), 10: toSectionSet('seller') })
      expect([...fanOuts.values()]).toEqual([new Set(['2'])])
    })

    test('reports a truncate, and nothing of a statement that was rolled back', async () => {
      const rolledBack = "do $$ begin delete from item; raise 'undo'; exception when others then end $$"
      const { keys, unroutableTables } = await captureDirtySet(rolledBack, 'truncate seller')
      expect([keys.size, [...unroutableTables]]).toEqual([0, ['seller']])
    })

    test('a change is readable once its batch is visible, and handled once the catch-up check passes', async () => {
      const changes = []
      const amounts = []
      runCapture(async (batch) => {
        await batch.waitUntilVisible()
        if (batch.changes.some(({ after }) => after?.item_id === '40')) {
          const { rows } = await database.readSections(itemView, [
            { section: getSection('price'), keys: ['40'] },
          ])
          amounts.push(rows[0][0]?.amount)
        }
        changes.push(...batch.changes)
      })
      await insertMarker(changes)
      await sql('insert into price values (40, 7)')
      const isCaughtUp = await capture.createCatchUpCheck()
      await waitUntil(async () => expect(await isCaughtUp()).toBe(true))
      // A transient source stores no position, so its check passes at once.
      if (connector.changeSource.kind === 'transient') await insertMarker(changes)
      expect(amounts).toEqual(['7'])
    })

    test('if the handler fails, the batch is delivered again or a new epoch starts', async () => {
      const changes = []
      const isTarget = ({ after }) => after?.item_id === '30'
      let epochAtFailure
      runCapture(async (batch) => {
        if (!epochAtFailure && batch.changes.some(isTarget)) {
          epochAtFailure = await getEpoch()
          throw new Error('injected failure')
        }
        changes.push(...batch.changes)
      })
      await insertMarker(changes)
      await sql('insert into price values (30, 1)')
      await waitUntil(() => expect(epochAtFailure).toBeDefined())
      if (getHarness().redeliversBatches) await waitUntil(() => expect(changes.some(isTarget)).toBe(true))
      await insertMarker(changes)
      const hasNewEpoch = (await getEpoch()) !== epochAtFailure
      expect(hasNewEpoch).toBe(connector.changeSource.kind === 'transient')
    })
  })
}
