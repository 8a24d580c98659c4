import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { Relation } from '../catalog/catalog-snapshot.ts'
import { RELATION_KIND } from '../catalog/relation-kind.ts'

/** Checks that an update or a delete in `relation` streams the old value of `routeColumn`. */
export function* checkReplicaIdentity(relation: Relation, routeColumn: string): Generator<SourceDiagnostic> {
  const { name, columns } = relation
  const conflict = describeFullIdentityConflict(relation)
  if (columns.some((column) => column.name === routeColumn && !column.isInReplicaIdentity)) {
    const problem = `The replica identity of ${name} lacks ${routeColumn}, so a deleted or moved row would be missed.`
    yield conflict
      ? { severity: 'error', problem: `${problem} ${conflict}` }
      : { severity: 'error', problem, sql: `ALTER TABLE ${name} REPLICA IDENTITY FULL;` }
  } else if (hasVirtualIdentityColumn(relation)) {
    yield { severity: 'error', problem: `${name} cannot be published. ${conflict}` }
  }
}

/** Whether publishing `relation` would make its updates fail, and no fix that Thor prints prevents that. */
export function isUnsafeToPublish(relation: Relation): boolean {
  if (relation.kind !== RELATION_KIND.table) return false
  if (hasVirtualIdentityColumn(relation)) return true
  const hasReplicaIdentity = relation.columns.some((column) => column.isInReplicaIdentity)
  return !hasReplicaIdentity && describeFullIdentityConflict(relation) !== undefined
}

const hasVirtualIdentityColumn = ({ columns }: Relation) =>
  columns.some((column) => column.isVirtual && column.isInReplicaIdentity)

/**
 * Under REPLICA IDENTITY FULL, PostgreSQL rejects updates to a table unless all its columns are published.
 * Returns the cause and the alternatives if that applies to the relation.
 */
function describeFullIdentityConflict({ columns, partialPublication }: Relation): string | undefined {
  const virtualColumn = columns.find(({ isVirtual }) => isVirtual)
  if (!virtualColumn && !partialPublication) return undefined
  const [cause, alternative] = virtualColumn
    ? [`${virtualColumn.name} is a virtual column`, 'make that column STORED']
    : [`the publication ${partialPublication} omits some columns`, 'publish them']
  return `REPLICA IDENTITY FULL would make updates fail, since ${cause}. Set REPLICA IDENTITY USING INDEX, on a unique index with the routes' columns, or ${alternative}.`
}
