import { hash } from 'node:crypto'
import type { KeyType } from '../../../../actors/core/key.ts'
import { KEY_SQL_TYPES } from '../../../../actors/dialects/postgres.ts'
import type { BatchQuery } from '../../../../actors/view/sql-dialect.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'
import { createCheckViewSql } from '../checks/parsed-query.ts'
import type { PostgresDatabase } from '../database.ts'

/** A hash of an object's definition, or the values of an enum, in order. */
export type ObjectDefinition = string | readonly string[]

/** By kind and qualified name, such as `view public.offer`, so an object that is recreated unchanged is equal. */
export type ObjectDefinitions = Readonly<Record<string, ObjectDefinition>>

export interface QueryDependencies {
  readonly definitions: ObjectDefinitions
  /** Every identifier that the query may resolve, directly or in a function's body. */
  readonly identifiers: readonly string[]
}

interface DependencyRow {
  readonly object: string
  readonly definition: string | null
  readonly enumValues: string[] | null
}

const FIRST_USER_OID = 16_384
const WORD = /[\p{L}\p{M}\p{N}_$]+/gu
const QUOTED_IDENTIFIER = /(?<=")(?:[^"]|"")+(?=")/g
/** The functions whose result changes when a value is added to an enum. */
const ENUM_LISTING_FUNCTION = /\benum_(range|first|last)\b/i

/** The transitive closure of what the temporary view `thor_check` depends on, with each definition. */
const DEPENDENCIES_SQL = String.raw`
  with recursive dependency (catalog, id, number) as (
    select 'pg_class'::regclass::oid, 'pg_temp.thor_check'::regclass::oid, 0
    union
    select edge.* from dependency d
      left join pg_rewrite rule on (catalog, id, number) = ('pg_class'::regclass, ev_class, 0)
        and ev_type = '1' and (select relkind from pg_class where oid = ev_class) = 'v'
      left join pg_attribute a on (catalog, id, number) = ('pg_class'::regclass, attrelid, attnum)
      left join pg_type t on (catalog, id) = ('pg_type'::regclass, t.oid)
      left join pg_proc p on (catalog, id) = ('pg_proc'::regclass, p.oid),
    lateral (
      select refclassid, refobjid, refobjsubid from pg_depend
      where (classid, objid) = (catalog, id) and catalog <> 'pg_class'::regclass and deptype in ('n', 'i')
      union all
      select refclassid, refobjid, refobjsubid from pg_depend
      where (classid, objid) = ('pg_rewrite'::regclass, rule.oid)
      union all
      values ('pg_class'::regclass::oid, attrelid, 0), ('pg_type'::regclass, atttypid, 0),
        ('pg_collation'::regclass, attcollation, 0)
      union all
      select 'pg_class'::regclass, attrelid, attnum from pg_attribute
      where attrelid = typrelid and attnum > 0 and not attisdropped
      union all
      -- to_json() applies a cast to json, if the type has one.
      select 'pg_proc'::regclass, castfunc, 0 from pg_cast where castsource = t.oid and t.oid >= ${FIRST_USER_OID}
      union all
      -- pg_depend omits a whole-row reference, as in to_jsonb(item). Only IS DISTINCT FROM NULL ignores its columns.
      select 'pg_type'::regclass, captures[1]::oid, 0
      from regexp_matches(coalesce(ev_action, prosqlbody)::text,
        ':varattno 0 :vartype (\d+) (?![^}]*\} :nulltesttype \d :argisrow false)', 'g') as captures
      union all
      -- The body of a function is text, so it may use any object that it names, in any schema that it can reach.
      select named.catalog, named.id, 0
      from (
        select array(
          select unnest(array[captures[1], lower(captures[1])])::name
          from regexp_matches(concat(prosrc, ' ', proconfig), '([\w$]+)', 'g') as captures
          union select replace(captures[1], '""', '"')::name
          from regexp_matches(prosrc, '(?<=")((?:[^"]|"")+)(?=")', 'g') as captures) as words
        where prolang not in (select oid from pg_language where lanname in ('c', 'internal')) offset 0
      ) as body, lateral (
        select tableoid, oid, pronamespace from pg_proc where proname = any(words)
        union all select tableoid, oid, typnamespace from pg_type where typname = any(words)
        union all select tableoid, oid, collnamespace from pg_collation where collname = any(words)
        union all select tableoid, oid, cfgnamespace from pg_ts_config where cfgname = any(words)
        union all select tableoid, oid, oprnamespace from pg_operator
          where oid >= ${FIRST_USER_OID} and strpos(p.prosrc, oprname) > 0
      ) as named (catalog, id, namespace) join pg_namespace on pg_namespace.oid = namespace
      where nspname = any(words || current_schemas(false)) or namespace = p.pronamespace
    ) as edge (catalog, id, number)
    where edge.id >= ${FIRST_USER_OID} or (edge.catalog = 'pg_collation'::regclass and edge.id > 0)
  )
  select case when number > 0 then 'column ' || identity || '.' || attname else type || ' ' || identity end as object,
    case catalog
      when 'pg_class'::regclass then case
        when number > 0 then concat_ws(' ', atttypid::regtype, attcollation::regcollation, (
          select pg_get_expr(adbin, adrelid) from pg_attrdef
          where (adrelid, adnum) = (id, number) and attgenerated = 'v'))
        when type = 'view' then pg_get_viewdef(id) end
      when 'pg_type'::regclass then (
        select concat(typtype, ' ', typbasetype::regtype, ' ', array(
          select attname from pg_attribute where attrelid = typrelid and attnum > 0 and not attisdropped order by attnum))
        from pg_type where oid = id)
      when 'pg_proc'::regclass then coalesce(
        (select (to_jsonb(pg_aggregate) - 'aggfnoid')::text from pg_aggregate where aggfnoid = id), pg_get_functiondef(id))
      when 'pg_operator'::regclass then (select oprcode::regprocedure::text from pg_operator where oid = id)
      when 'pg_collation'::regclass then (
        select concat(to_jsonb(pg_collation) - '{oid,collowner,collnamespace,collversion}'::text[],
          pg_collation_actual_version(id))
        from pg_collation where oid = id)
      when 'pg_ts_config'::regclass then array(
        select concat(maptokentype, mapdict::regdictionary) from pg_ts_config_map
        where mapcfg = id order by maptokentype, mapseqno)::text
      when 'pg_ts_dict'::regclass then (select dictinitoption from pg_ts_dict where oid = id)
    end as definition,
    (select json_agg(oid || ':' || enumlabel order by enumsortorder) from pg_enum
      where (catalog, id) = ('pg_type'::regclass, enumtypid)) as "enumValues"
  from dependency left join pg_attribute on (catalog, id, number) = ('pg_class'::regclass, attrelid, attnum),
    pg_identify_object(catalog, id, 0)
  where (catalog, id) <> ('pg_class'::regclass, 'pg_temp.thor_check'::regclass)
    and catalog not in ('pg_namespace'::regclass, 'pg_language'::regclass)`

/** Row versions only, found by index and without locking any table. A restart may load another collation library. */
const CATALOG_VERSION_SQL = `
  with namespace as (select oid from pg_namespace where nspname = any($1::name[] || current_schemas(false)))
  select md5(concat(pg_postmaster_start_time(), string_agg(version, ' ' order by version collate "C"))) as version
  from (
    select concat_ws('.', t.oid, t.xmin,
      array(select xmin from pg_enum where enumtypid = t.oid order by oid),
      array(select xmin from pg_attribute where attrelid = typrelid and attnum > 0 order by attnum),
      array(select oid from pg_attrdef where adrelid = typrelid order by oid),
      array(select xmin from pg_rewrite where ev_class = typrelid order by oid),
      array(select oid from pg_cast where t.oid in (castsource, casttarget) order by oid))
    from pg_type t where typname = any($1) and typnamespace in (table namespace)
    union all
    select concat_ws('.', oid, xmin) from pg_proc where proname = any($1) and pronamespace in (table namespace)
    union all
    select concat_ws('.', oid, xmin) from pg_operator where oid >= ${FIRST_USER_OID} and oprnamespace in (table namespace)
    union all
    select concat_ws('.', oid, xmin) from pg_collation where collname = any($1) and oid >= ${FIRST_USER_OID}
    union all
    select concat_ws('.', mapcfg, xmin) from pg_ts_config_map where mapcfg >= ${FIRST_USER_OID}
    union all
    select concat_ws('.', oid, xmin) from pg_ts_dict where dictname = any($1)
  ) as versions (version)`

/** Rejects if `query` is invalid, or on the lock timeout of `database`. */
export async function readQueryDependencies(
  database: PostgresDatabase,
  query: BatchQuery,
  keyType: KeyType,
): Promise<QueryDependencies> {
  const rows = (await database.executeAndRollBack([
    createCheckViewSql(query, KEY_SQL_TYPES[keyType]),
    DEPENDENCIES_SQL,
  ])) as unknown as DependencyRow[]
  const texts = [...query.fragments, ...rows.flatMap(({ object, definition }) => [object, definition ?? ''])]
  const listsEnumValues = texts.some((text) => ENUM_LISTING_FUNCTION.test(text))
  const toDefinition = ({ definition, enumValues }: DependencyRow) =>
    enumValues && !listsEnumValues ? enumValues : hashText(`${definition}${enumValues}`)
  return {
    definitions: Object.fromEntries(
      rows.toSorted((a, b) => (a.object < b.object ? -1 : 1)).map((row) => [row.object, toDefinition(row)]),
    ),
    identifiers: texts.flatMap(extractIdentifiers),
  }
}

/** Changes whenever an object with one of these names is created, altered or dropped. */
export async function readCatalogVersion(sql: SqlExecutor, identifiers: readonly string[]): Promise<string> {
  const [row] = await sql(CATALOG_VERSION_SQL, [identifiers])
  return String(row?.version)
}

/** The objects that were added, removed or redefined. An enum that only gained values is unchanged. */
export function findChangedObjects(previous: ObjectDefinitions, current: ObjectDefinitions): string[] {
  return Object.keys({ ...previous, ...current }).filter((object) => {
    const [before, after] = [previous[object], current[object]]
    if (!Array.isArray(before) || !Array.isArray(after)) return before !== after
    return after.filter((value) => before.includes(value)).join() !== before.join()
  })
}

/** Over-approximates: it includes keywords, and the words in strings and comments. */
export function extractIdentifiers(text: string): string[] {
  return [
    ...(text.match(WORD) ?? []).flatMap((word) => [word, word.toLowerCase()]),
    ...(text.match(QUOTED_IDENTIFIER) ?? []).map((name) => name.replaceAll('""', '"')),
  ]
}

export const hashText = (text: string): string => hash('sha1', text, 'base64url').slice(0, 12)
