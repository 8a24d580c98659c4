import { debezium, defineConfig, inbox, postgres, service, sql, topic, view } from 'thor-display'
import { z } from 'zod'

// Uses every feature of the view API. The golden fingerprint depends on this definition, so do not edit it.

const main = postgres('main')
const warehouse = postgres('warehouse', { changes: debezium({ topicPrefix: 'warehouse' }) })
const reviews = topic(
  'reviews',
  z.object({ itemId: z.coerce.bigint(), tags: z.array(z.string()).optional() }),
)
const orders = topic('orders', z.object({ itemId: z.string(), version: z.int() }).nullable(), {
  decode: (bytes: Uint8Array): unknown => JSON.parse(Buffer.from(bytes).toString('latin1')),
})

const item = view('item', { version: 3, key: 'text' })
  .root('core', main, {
    load: (db, keys) =>
      db
        .selectFrom('item')
        .where('id', 'in', keys)
        .where(sql`accepts(${[1, 2n, 'a', true, null, undefined, new Date(0), Buffer.from('a'), { a: 1 }]})`)
        .select(['id as key', 'name', 'ends_at']),
    dirty: (on) => [
      on('item', ['name', 'ends_at']).key('id'),
      on('maker').via('id', (db, ids) =>
        db.selectFrom('item').where('maker_id', 'in', ids).select('id as key'),
      ),
    ],
  })
  .many('stock', warehouse, {
    load: (db, keys) =>
      db.selectFrom('stock').where('item_id', 'in', keys).select(['item_id as key', 'count']),
    dirty: (on) => [on('stock').key('item_id')],
    refresh: '0 3 * * *',
    minIntervalMs: 500,
  })
  .one('rating', service('ratings', { timeoutMs: 200 }), {
    load: async (keys: readonly string[]) => keys.map((key) => ({ key, stars: 5 })),
    dirty: (on) => [on.topic(reviews).key((message) => message.itemId)],
  })
  .one('orders', inbox(orders, { key: (_, { key }) => key, version: (message) => message.version }))
  .liveWhen(['core'], ({ core }, clock) => clock.within(null, core.ends_at as Date))
  .derive('title', ['core', 'stock'], ({ core, stock }) => {
    // Comments are not part of the fingerprint.
    const name = core.name.replace(/\s+/g, ' ')
    return `${name} (${stock.length})`
  })
  .output('items', {
    fields: ['title', 'rating'],
    merge: { totals: 'item_totals' },
    indexes: { byTitle: { title: 'asc' } },
    queries: { titled: { index: 'byTitle', by: { title: 'text' } } },
    history: { fields: ['rating'], lowest: 'rating.stars' },
    liveCheck: true,
  })
  .output('item_totals', { fields: ['orders'], cache: false, store: 'totals' })

export default defineConfig({ views: [item] })
