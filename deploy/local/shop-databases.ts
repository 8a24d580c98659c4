import { seedShop } from '../../api/demo/generator.ts'
import { PostgresPool } from '../../runtime/adapters/postgres/connection/pool.ts'
import { PostgresDatabase } from '../../runtime/adapters/postgres/database.ts'

/** Set as the comment of the `catalog` database once seeding has finished. */
const SEEDED_COMMENT = 'The shop is complete.'

/** Opens the shop's two databases on a local server. Creates and seeds them unless an earlier run did. */
export async function openShopDatabases(serverUrl: string, productCount: number) {
  const pools: PostgresPool[] = []
  const openDatabase = (name: string) => {
    const url = new URL(`/${name}`, serverUrl).href
    const pool = new PostgresPool(url)
    pools.push(pool)
    return { url, sql: new PostgresDatabase(pool).sql }
  }
  const [server, catalog, community] = [
    openDatabase('postgres'),
    openDatabase('catalog'),
    openDatabase('community'),
  ]
  const databases = { catalog: catalog.sql, community: community.sql }

  const [catalogRow] = await server.sql(
    "select shobj_description(oid, 'pg_database') as comment from pg_database where datname = 'catalog'",
  )
  if (catalogRow?.comment !== SEEDED_COMMENT) {
    for (const name of Object.keys(databases)) {
      await server.sql(`drop database if exists ${name}`)
      await server.sql(`create database ${name}`)
    }
    await seedShop(databases, { products: productCount })
    await server.sql(`comment on database catalog is '${SEEDED_COMMENT}'`)
  }
  return {
    databases,
    urls: { catalog: catalog.url, community: community.url },
    stop: async () => void (await Promise.all(pools.map((pool) => pool.close()))),
  }
}
