import { getErrorMessage } from '../../../../actors/core/error.ts'
import type { TableChange } from '../../../../actors/routing/dirty-set.ts'
import {
  getWatchedRoutes,
  getWatchedTables,
  type WatchedRoute,
} from '../../../../actors/routing/watched-routes.ts'
import type { Source } from '../../../../actors/view/source.ts'
import type { View } from '../../../../actors/view/view.ts'
import type { ChangeBatch, StreamOptions } from '../../../ports/change-source.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'
import { type SourceDiagnostic, throwOnErrors } from '../../../ports/source-diagnostic.ts'
import { type CatalogSnapshot, type Relation, readCatalog } from '../catalog/catalog-snapshot.ts'
import { RELATION_KIND } from '../catalog/relation-kind.ts'
import { getPublicationSql } from '../checks/publication.ts'
import { checkRoutes } from '../checks/routes.ts'
import { checkServer } from '../checks/server.ts'
import type { WalBatch } from './wal-stream.ts'

/** The name of a source's publication, its slot and its replication connection. */
export const getReplicationName = (namespace: string, source: Source): string =>
  `${namespace}_${source.name.toLowerCase()}`

/** The publication of a source's watched tables. It maps the relations of a WAL stream to those tables. */
export class Publication {
  readonly name: string
  readonly #sql: SqlExecutor
  readonly #source: Source
  readonly #watchedRoutes: readonly WatchedRoute[]
  /** The watched tables that each relation is, or is a partition of. */
  readonly #tablesByOid = new Map<number, string[]>()
  #partitionedTables: readonly Relation[] = []
  readonly #streamedPartitions: Relation[] = []

  constructor(sql: SqlExecutor, name: string, source: Source, views: readonly View[]) {
    this.name = name
    this.#sql = sql
    this.#source = source
    this.#watchedRoutes = getWatchedRoutes(views, source)
  }

  /** Checks the server, and publishes any watched table that is not published yet. */
  async ensureComplete(): Promise<CatalogSnapshot> {
    const catalog = await this.#readCatalog()
    const sql = getPublicationSql(catalog, this.name)
    // A published table with no replica identity rejects updates, so the routes are checked first.
    const routeDiagnostics = sql ? checkRoutes(catalog, this.#watchedRoutes) : []
    throwOnErrors(this.#source, [...checkServer(catalog, this.name), ...routeDiagnostics])
    if (!sql) return catalog

    const errorMessage = await this.#sql(sql).then(() => undefined, getErrorMessage)
    // The statement also fails if another router has just run it, so the catalog decides.
    const updatedCatalog = await this.#readCatalog()
    if (getPublicationSql(updatedCatalog, this.name)) {
      const problem = `Thor could not publish the watched tables (${errorMessage}). Run this as their owner.`
      throwOnErrors(this.#source, [{ severity: 'error', problem, sql }])
    }
    return updatedCatalog
  }

  /** Like `ensureComplete`, but rejects instead of altering the publication. */
  async assertComplete(): Promise<void> {
    const catalog = await this.#readCatalog()
    const sql = getPublicationSql(catalog, this.name)
    const diagnostics: SourceDiagnostic[] = [...checkServer(catalog, this.name)]
    if (sql)
      diagnostics.push({
        severity: 'error',
        problem: `The publication ${this.name} lacks some watched tables.`,
        sql,
      })
    throwOnErrors(this.#source, diagnostics)
  }

  async toChangeBatch(batch: WalBatch, { waitUntilVisible }: StreamOptions): Promise<ChangeBatch> {
    const transactions = [...batch.transactions]
    const unmapped = batch.changes.filter(({ relationOid }) => !this.#tablesByOid.has(relationOid))
    if (unmapped.length > 0) {
      // A new partition appears in the catalog only once the transaction that created it is visible.
      await waitUntilVisible(transactions)
      const { relations } = await this.#readCatalog()
      const unmappedOids = new Set(unmapped.map(({ relationOid }) => relationOid))
      this.#streamedPartitions.push(
        ...relations.filter(({ oid, isRoot }) => !isRoot && unmappedOids.has(oid)),
      )
      for (const oid of unmappedOids) this.#tablesByOid.getOrInsert(oid, [])
    }
    return {
      changes: batch.changes.flatMap((change) => this.#toTableChanges(change)),
      transactions,
      atMs: batch.atMs,
    }
  }

  /** The partitions that were first seen in the stream since the last call. One may be gone before a checkpoint has it. */
  takeStreamedPartitions(): Relation[] {
    return this.#streamedPartitions.splice(0)
  }

  #toTableChanges({ relationOid, before, after }: WalBatch['changes'][number]): TableChange[] {
    const tables = this.#tablesByOid.get(relationOid) ?? []
    if (tables.length > 0) return tables.map((table) => ({ table, before, after }))
    // An unknown relation may be a partition that was removed before the catalog showed it.
    const columnNames = Object.keys(after ?? before ?? {})
    return this.#partitionedTables
      .filter(({ columns }) => columnNames.every((name) => columns.some((column) => column.name === name)))
      .map(({ table }) => ({ table, before, after, echo: true }))
  }

  async #readCatalog(): Promise<CatalogSnapshot> {
    const catalog = await readCatalog(this.#sql, this.name, getWatchedTables(this.#watchedRoutes))
    for (const [oid, relations] of Map.groupBy(catalog.relations, ({ oid }) => oid)) {
      const tables = relations.map(({ table }) => table)
      this.#tablesByOid.set(oid, tables)
    }
    this.#partitionedTables = catalog.relations.filter(
      ({ isRoot, kind }) => isRoot && kind === RELATION_KIND.partitionedTable,
    )
    return catalog
  }
}
