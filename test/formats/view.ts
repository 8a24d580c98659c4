import { z } from 'zod'
import { inbox, postgres, topic, view } from '../../actors/index.ts'
import { createCluster } from '../support/cluster/cluster.ts'

const main = postgres('main')

/** Its topic is never created, so its content can only come from a restored sample. */
export const stock = inbox(topic('formats.stock', z.object({ id: z.int(), left: z.int() })), {
  key: ({ id }) => id,
  version: (_, { offset }) => offset,
})

/**
 * Frozen: the samples hold this view's fingerprint, which covers the text of its functions. Do not edit it or
 * share its sections with other fixtures. A negative price fails the rebuild.
 */
const item = view('item', { version: 1 })
  .root('core', main, {
    load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'listed']),
    dirty: (on) => [on('item', ['listed']).key('id')],
  })
  .one('offer', main, {
    load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'won']),
    dirty: (on) => [on('item', ['won']).key('id')],
  })
  .one('maker', main, {
    load: (db, keys) =>
      db
        .selectFrom('item')
        .innerJoin('maker', 'maker.id', 'item.maker')
        .where('item.id', 'in', keys)
        .select(['item.id as key', 'maker.name']),
    dirty: (on) => [
      on('item', ['maker']).key('id'),
      on('maker').via('id', (db, makers) =>
        db.selectFrom('item').where('maker', 'in', makers).select('id as key'),
      ),
    ],
  })
  .one('stock', stock)
  .liveWhen(['core'], ({ core }) => core.listed)
  .derive('price', ['offer'], ({ offer }) => {
    if (offer.won < 0) throw new Error('The price is negative.')
    return offer.won
  })
  .output('items', { fields: ['price', 'maker', 'stock'], history: { fields: ['price'], lowest: 'price' } })

/** Creates a cluster with items 1 to 14 at `price`. Only item 7 has a maker. */
export async function createSampleCluster(price, makerName) {
  const cluster = await createCluster({ views: [item], variables: { THOR_PARTITIONS: '1' } })
  await cluster.sql.main(`
    create table maker (id int primary key, name text);
    create table item (id int primary key, won int, maker int, listed bool default true);
    alter table item replica identity full;
    insert into maker values (1, '${makerName}');
    insert into item select n, ${price}, case when n = 7 then 1 end from generate_series(1, 14) n`)
  return cluster
}
