import { debezium, defineConfig, postgres, view } from 'thor-display'

const depot = postgres('depot', { changes: debezium({ topicPrefix: 'depot', slot: false }) })

const stock = view('stock', { version: 1 })
  .root('level', depot, {
    load: (db, keys) => db.selectFrom('stock').where('item', 'in', keys).select(['item as key', 'units']),
    dirty: (on) => [on('stock', ['units']).key('item')],
  })
  .output('stocks', { fields: ['level'] })

export default defineConfig({ views: [stock] })
