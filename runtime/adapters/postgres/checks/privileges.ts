import { quoteName } from '../../../../actors/dialects/postgres.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { CatalogSnapshot } from '../catalog/catalog-snapshot.ts'
import type { QueryAnalysis } from './query-analysis.ts'

/** Checks the privileges that `parseQuery` needs: USAGE on the schemas of `tables`, and TEMPORARY. */
export async function checkParsePrivileges(
  sql: SqlExecutor,
  tables: readonly string[],
): Promise<SourceDiagnostic[]> {
  const schemas = tables.filter((table) => table.includes('.')).map((table) => table.split('.')[0])
  const rows = await sql(
    `select format('The role %s lacks the USAGE privilege on the schema %s.', current_user, nspname) as problem,
       format('GRANT USAGE ON SCHEMA %I TO %I;', nspname, current_user) as sql
     from pg_namespace where nspname = any($1::text[]) and not has_schema_privilege(oid, 'usage')
     union all
     select format('The role %s lacks the TEMPORARY privilege on the database %s. Thor checks each query as a temporary view.',
         current_user, current_database()),
       format('GRANT TEMPORARY ON DATABASE %I TO %I;', current_database(), current_user)
     where not has_database_privilege(current_database(), 'temporary')`,
    [schemas],
  )
  return rows.map((row) => ({ severity: 'error', ...row }) as SourceDiagnostic)
}

/** Checks that the role may select from each watched table. */
export async function checkTablePrivileges(
  sql: SqlExecutor,
  { role, relations }: CatalogSnapshot,
): Promise<SourceDiagnostic[]> {
  const roots = relations.filter(({ isRoot }) => isRoot)
  const unreadableRows = await sql(
    "select oid from unnest($1::oid[]) as oid where not has_table_privilege(oid, 'select')",
    [roots.map(({ oid }) => oid)],
  )
  return roots
    .filter(({ oid }) => unreadableRows.some((row) => row.oid === oid))
    .map(({ name }) => createMissingSelectDiagnostic(role, name))
}

/** Checks that `role` sees every row of each table and view that a query references directly. */
export function* checkQueryPrivileges(
  role: string,
  { directRelations }: QueryAnalysis,
): Generator<SourceDiagnostic> {
  for (const { quotedName, isReadable, hasRowSecurity } of directRelations) {
    if (!isReadable) yield createMissingSelectDiagnostic(role, quotedName)
    if (!hasRowSecurity) continue
    yield {
      severity: 'error',
      problem: `Row-level security on ${quotedName} hides rows from the role ${role}, by policies that no route watches.`,
      sql: `ALTER ROLE ${quoteName(role)} BYPASSRLS;`,
      isSqlAdvisory: true,
    }
  }
}

function createMissingSelectDiagnostic(role: string, quotedTableName: string): SourceDiagnostic {
  return {
    severity: 'error',
    problem: `The role ${role} lacks the SELECT privilege on ${quotedTableName}.`,
    sql: `GRANT SELECT ON ${quotedTableName} TO ${quoteName(role)};`,
  }
}
