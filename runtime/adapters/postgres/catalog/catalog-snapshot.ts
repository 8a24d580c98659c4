import { quoteTable } from '../../../../actors/dialects/postgres.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'

export interface Column {
  readonly name: string
  /** The `attnum`, which a column keeps when it is renamed. */
  readonly number: number
  /** Changes whenever the column's type is set, even to the same type. */
  readonly version: string
  /** The SQL type. For a domain, its base type. */
  readonly type: string
  /** Distinguishes a type from the one of the same name that it replaced. */
  readonly typeOid: string
  readonly isGenerated: boolean
  /** Generated on read, which PostgreSQL 18 allows. */
  readonly isVirtual: boolean
  /** Whether it is in the replica identity, so that an update or a delete streams its old value. */
  readonly isInReplicaIdentity: boolean
}

/** A watched table, or one of its partitions or inheritance children. */
export interface Relation {
  /** The watched table, as the routes name it. */
  readonly table: string
  readonly oid: number
  /** Schema-qualified and quoted, for use in SQL. */
  readonly name: string
  /** True for the watched table itself. */
  readonly isRoot: boolean
  /** See `RELATION_KIND`. */
  readonly kind: string
  readonly isLogged: boolean
  /** The `relfilenode`, which changes when the table is truncated or rewritten. */
  readonly fileNode: number
  /** False from its creation or truncation until it is vacuumed or analyzed. */
  readonly hasRowEstimate: boolean
  /** The `xmin` of its `pg_inherits` row, which changes when a partition is detached and attached again. */
  readonly attachmentVersion: string | null
  /** Whether it has been a partition since the statement that created it. False if that is not certain. */
  readonly isCreatedAsPartition: boolean
  readonly columns: readonly Column[]
  readonly isPublished: boolean
  /** The OID of its `pg_publication_rel` row, which changes when it is dropped from the publication and added again. */
  readonly publicationEntryOid: number | null
  /** Whether Thor's publication has a row filter or a column list for it. */
  readonly hasPublicationFilter: boolean
  /** The name of another publication that omits some of its columns. */
  readonly partialPublication: string | null
}

interface Publication {
  /** Changes whenever the publication is recreated or its options are set. */
  readonly version: string
  /** Whether it publishes every operation, and each partition under its own name. */
  readonly publishesAllChanges: boolean
  readonly omitsGeneratedColumns: boolean
}

export interface CatalogSnapshot {
  readonly database: string
  /** The system identifier, which differs between servers that do not share their WAL. */
  readonly systemIdentifier: string
  readonly role: string
  readonly canReplicate: boolean
  readonly isStandby: boolean
  readonly walLevel: string
  /** From PostgreSQL 18, updates fail while a replica identity has a generated column that is not published. */
  readonly mustPublishGeneratedColumns: boolean
  readonly synchronousStandbyNames: string
  /** The application names of the physical standbys that are connected now. */
  readonly connectedStandbys: readonly string[]
  /** Thor's publication, or null if it does not exist. */
  readonly publication: Publication | null
  /** The watched tables, including any that does not exist. */
  readonly tables: readonly string[]
  readonly relations: readonly Relation[]
}

const SERVER_SQL = `
  select current_database() as database, current_user as role, pg_is_in_recovery() as "isStandby",
    (select system_identifier::text from pg_control_system()) as "systemIdentifier",
    current_setting('server_version_num')::int >= 180000 as "mustPublishGeneratedColumns",
    current_setting('wal_level') as "walLevel",
    current_setting('synchronous_standby_names') as "synchronousStandbyNames",
    exists (select from pg_roles where (rolname = current_user and (rolsuper or rolreplication))
      or (rolname = 'rds_replication' and pg_has_role(oid, 'member'))) as "canReplicate",
    array(select distinct application_name from pg_stat_replication
      where pid in (select pid from pg_stat_activity where datid is null)) as "connectedStandbys",
    (select json_build_object('version', oid || '.' || xmin,
        'omitsGeneratedColumns', to_jsonb(pg_publication) @> '{"pubgencols": "n"}',
        'publishesAllChanges', pubinsert and pubupdate and pubdelete and pubtruncate and not pubviaroot)
      from pg_publication where pubname = $1) as publication`

const RELATIONS_SQL = `
  with recursive tree as (
    select watched, true as root, null as link, case when watched not like '%.%' then to_regclass(quoted)::oid
      -- Unlike to_regclass, this needs no USAGE privilege on the schema.
      else (select pg_class.oid from pg_class join pg_namespace on pg_namespace.oid = relnamespace
        where nspname || '.' || relname = watched) end as oid
    from unnest($2::text[], $3::text[]) as t (watched, quoted)
    union
    select watched, false, pg_inherits.xmin::text, inhrelid from tree join pg_inherits on inhparent = tree.oid
  ), published as materialized (
    select schemaname, tablename from pg_publication_tables where pubname = $1
  )
  select watched as table, c.oid, format('%I.%I', nspname, relname) as name, root as "isRoot",
    relkind as kind, relpersistence = 'p' as "isLogged", member.oid as "publicationEntryOid", relfilenode as "fileNode",
    link as "attachmentVersion", reltuples >= 0 as "hasRowEstimate",
    -- Attaching a table updates the row of each of its user columns, and of no system column.
    exists (select from pg_attribute user_column join pg_attribute system_column using (attrelid)
      where attrelid = c.oid and user_column.attinhcount > 0 and system_column.attname = 'ctid'
        and user_column.xmin = system_column.xmin and user_column.cmin = system_column.cmin) as "isCreatedAsPartition",
    (nspname, relname) in (select * from published) as "isPublished",
    coalesce(to_jsonb(member) ->> 'prqual', to_jsonb(member) ->> 'prattrs') is not null as "hasPublicationFilter",
    (select min(pubname) from pg_publication other where pubname <> $1 and (pubupdate or pubdelete) and case
      when exists (select from pg_publication_rel listed
        where prpubid = other.oid and prrelid = c.oid and to_jsonb(listed) ->> 'prattrs' is not null) then true
      when to_jsonb(other) ->> 'pubgencols' = 'n'
        and exists (select from pg_attribute where attrelid = c.oid and attgenerated <> '' and not attisdropped)
        then (nspname, relname) in (select schemaname, tablename from pg_publication_tables where pubname = other.pubname)
      end) as "partialPublication",
    (select coalesce(json_agg(json_build_object(
        'name', attname, 'number', attnum,
        -- Setting the type recreates the default. Its OID is preferred, since VACUUM FULL may update such a column's row.
        'version', coalesce(
          (select 'default ' || oid from pg_attrdef where adrelid = c.oid and adnum = attnum), pg_attribute.xmin::text),
        'type', case when typtype = 'd' then format_type(typbasetype, typtypmod) else format_type(atttypid, atttypmod) end,
        'typeOid', atttypid, 'isGenerated', attgenerated <> '', 'isVirtual', attgenerated = 'v',
        'isInReplicaIdentity', relreplident = 'f' or exists (
          select from pg_index where indrelid = c.oid and indimmediate and attnum = any((indkey::int2[])[0:indnkeyatts - 1])
            and case relreplident when 'd' then indisprimary when 'i' then indisreplident end))), '[]')
      from pg_attribute join pg_type on pg_type.oid = atttypid
      where attrelid = c.oid and attnum > 0 and not attisdropped) as columns
  from tree join pg_class c using (oid) join pg_namespace on pg_namespace.oid = relnamespace
    left join pg_publication_rel member
      on prrelid = c.oid and prpubid = (select oid from pg_publication where pubname = $1)
  order by watched, c.oid`

/** Reads the server's settings, the publication `publicationName`, and `tables` with their descendants. */
export async function readCatalog(
  sql: SqlExecutor,
  publicationName: string,
  tables: readonly string[],
): Promise<CatalogSnapshot> {
  const [server] = await sql(SERVER_SQL, [publicationName])
  const relations = await sql(RELATIONS_SQL, [publicationName, tables, tables.map(quoteTable)])
  return { ...server, tables, relations } as unknown as CatalogSnapshot
}
