import type { WatchedRoute } from '../../../../actors/routing/watched-routes.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { CatalogSnapshot, Relation } from '../catalog/catalog-snapshot.ts'
import { getKeyType } from '../catalog/key-types.ts'
import { RELATION_KIND } from '../catalog/relation-kind.ts'
import { checkReplicaIdentity } from './replica-identity.ts'

/** Checks that each route's table and columns exist, and that their changes are streamed. */
export function* checkRoutes(
  catalog: CatalogSnapshot,
  watchedRoutes: readonly WatchedRoute[],
): Generator<SourceDiagnostic> {
  for (const { view, route } of watchedRoutes) {
    const relations = catalog.relations.filter(({ table }) => table === route.table)
    const root = relations.find(({ isRoot }) => isRoot)
    if (root) yield* checkRouteColumns(root, { view, route })
    else yield { severity: 'error', problem: `The table ${route.table} does not exist.` }
    for (const relation of relations) yield* checkStreamable(relation, route.column)
  }
}

function* checkRouteColumns(
  { name: tableName, columns }: Relation,
  { view, route }: WatchedRoute,
): Generator<SourceDiagnostic> {
  for (const columnName of [route.column, ...(route.columns ?? [])]) {
    const column = columns.find(({ name }) => name === columnName)
    const isKeyColumn = columnName === route.column && !route.lookup
    if (!column) {
      yield { severity: 'error', problem: `The table ${tableName} has no column ${columnName}.` }
    } else if (column.isGenerated) {
      yield {
        severity: 'error',
        problem: `${tableName}.${columnName} is generated, so it is not streamed. Watch the columns that its expression reads.`,
      }
    } else if (isKeyColumn && getKeyType(column.type) !== view.keyType) {
      yield {
        severity: 'error',
        problem: `${tableName}.${columnName} is ${column.type}, but the view "${view.name}" has ${view.keyType} keys. Set the view's \`key\` to match.`,
      }
    }
  }
}

function* checkStreamable(relation: Relation, routeColumn: string): Generator<SourceDiagnostic> {
  const { name, kind, isLogged } = relation
  // A partitioned table stores no rows. Each of its partitions is checked.
  if (kind === RELATION_KIND.partitionedTable) return
  if (kind !== RELATION_KIND.table) {
    yield {
      severity: 'error',
      problem: `${name} is not a table, so it is not streamed. Watch its base tables.`,
    }
  } else if (!isLogged) {
    yield {
      severity: 'error',
      problem: `${name} is unlogged, so it is not streamed.`,
      sql: `ALTER TABLE ${name} SET LOGGED;`,
    }
  } else {
    yield* checkReplicaIdentity(relation, routeColumn)
  }
}
