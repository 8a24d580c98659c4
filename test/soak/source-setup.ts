import { catalogSchema } from '../../api/demo/schema.ts'
import { PostgresPool } from '../../runtime/adapters/postgres/connection/pool.ts'
import { PostgresDatabase } from '../../runtime/adapters/postgres/database.ts'
import { EXPIRING_KEY } from './keys.ts'

/** Thor's role. It is no superuser, because row-level security never applies to one. */
export const SOURCE_ROLE = 'soak'
/** An empty copy of the catalog's schema. */
export const STAGING_DATABASE = 'staging'

/** Replaces `now()`, from which Thor reads a source's time. */
export const buildClockOffsetStatement = (interval: string) =>
  `create or replace function pg_catalog.now() returns timestamptz language sql stable
   as $$ select transaction_timestamp() + interval '${interval}' $$`

/** The owner of the tables may create the publication. */
const createOwnershipStatements = (database: string) => [
  `alter database ${database} owner to ${SOURCE_ROLE}`,
  `do $$ declare name text; begin
     for name in select tablename from pg_tables where schemaname = 'public' loop
       execute format('alter table %I owner to ${SOURCE_ROLE}', name);
     end loop;
   end $$`,
]

/** Adapts the shop's databases to the traffic and the faults. */
export async function setUpSources(serverUrl: string, { catalog, community }): Promise<void> {
  await executeStatements(catalog, [
    `create role ${SOURCE_ROLE} login replication`,
    `create database ${STAGING_DATABASE}`,
    ...createOwnershipStatements('catalog'),
    // A counter, which serves as the version of each card.
    "update product set brand = '0'",
    `update product set sale_ends_at = now() + interval '5 hours' where product_no = ${EXPIRING_KEY}`,
    "create type seller_grade as enum ('new', 'good', 'top')",
    `alter table seller drop constraint seller_grade_check, alter grade drop default,
       alter grade type seller_grade using grade::seller_grade`,
    'alter table product alter name type varchar(200)',
    'alter function pg_catalog.now() rename to original_now',
    buildClockOffsetStatement('0'),
  ])
  await executeStatements(community, createOwnershipStatements('community'))
  const pool = new PostgresPool(new URL(`/${STAGING_DATABASE}`, serverUrl).href)
  await executeStatements(new PostgresDatabase(pool).sql, [
    ...catalogSchema,
    ...createOwnershipStatements(STAGING_DATABASE),
  ]).finally(() => pool.close())
}

async function executeStatements(sql, statements: readonly string[]): Promise<void> {
  for (const statement of statements) await sql(statement)
}
