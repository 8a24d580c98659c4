import pLimit from 'p-limit'
import type { CapturedTable } from '../../../actors/cdc/captured-tables.ts'
import {
  getWatchedRoutes,
  getWatchedTables,
  type WatchedRoute,
} from '../../../actors/routing/watched-routes.ts'
import type { ChangeTopics } from '../../../actors/view/change-topics.ts'
import type { Source } from '../../../actors/view/source.ts'
import type { View } from '../../../actors/view/view.ts'
import type { TopicCaptureState, TopicChangeSource } from '../../ports/change-source.ts'
import type { SqlExecutor, TransactionToken } from '../../ports/source-database.ts'
import { type SourceDiagnostic, throwOnErrors } from '../../ports/source-diagnostic.ts'
import { type CatalogSnapshot, type Relation, readCatalog } from './catalog/catalog-snapshot.ts'
import { RELATION_KIND } from './catalog/relation-kind.ts'
import { SchemaMonitor } from './catalog/schema-monitor.ts'
import { checkTopicCapture } from './checks/topic-capture.ts'
import type { PostgresDatabase } from './database.ts'
import { DebeziumObserver } from './debezium/debezium-observer.ts'
import { isSlotCoverage } from './replication/gap-detection.ts'
import { parseTransactionId } from './transaction-id.ts'
import { describeTransactions } from './transactions.ts'

interface Dependencies {
  readonly source: Source
  readonly views: readonly View[]
  readonly sql: SqlExecutor
  readonly database: PostgresDatabase
  readonly format: ChangeTopics
  checkConfiguration(): Promise<SourceDiagnostic[]>
}

interface RelationDetails {
  readonly oid: number
  readonly schema: string
  readonly table: string
  readonly nullableWithDefault: readonly string[]
}

const RELATION_DETAILS_SQL = `
  select c.oid, nspname as schema, relname as table,
    array(select attname::text from pg_attribute
      where attrelid = c.oid and atthasdef and not attnotnull) as "nullableWithDefault"
  from pg_class c join pg_namespace on pg_namespace.oid = relnamespace where c.oid = any($1::oid[])`

/** Describes the tables of a source whose changes arrive through topics. It creates no slot and no publication. */
export class PostgresTopicChangeSource implements TopicChangeSource {
  readonly kind = 'topics'
  readonly format: ChangeTopics
  readonly producer: DebeziumObserver | undefined
  readonly parseTransactionId = parseTransactionId
  readonly #dependencies: Dependencies
  readonly #watchedRoutes: readonly WatchedRoute[]
  readonly #schemaMonitor: SchemaMonitor
  /** A router and an audit in one process share the monitor. */
  readonly #serialize = pLimit(1)

  constructor(dependencies: Dependencies) {
    const { sql, format } = dependencies
    this.format = format
    this.producer = format.connector && new DebeziumObserver(sql, format.connector)
    this.#dependencies = dependencies
    this.#watchedRoutes = getWatchedRoutes(dependencies.views, dependencies.source)
    this.#schemaMonitor = new SchemaMonitor(dependencies)
  }

  async prepare(): Promise<void> {
    const { source, checkConfiguration } = this.#dependencies
    throwOnErrors(source, await checkConfiguration())
  }

  async inspect(): Promise<TopicCaptureState> {
    const catalog = await this.#readCatalog()
    const files = Object.fromEntries(catalog.relations.map(({ name, fileNode }) => [name, fileNode]))
    const coverage = JSON.stringify(files)
    return {
      tables: await this.#readCapturedTables(catalog.relations),
      diagnostics: [...checkTopicCapture(catalog, this.format, this.#watchedRoutes)],
      coverage,
      compare: (checkpoint) =>
        this.#serialize(async () => {
          // Another router may have stored a later catalog, whose new partition would look dropped in this one.
          const currentCatalog = checkpoint.coverage === coverage ? catalog : await this.#readCatalog()
          const comparison = await this.#schemaMonitor.compare(currentCatalog, checkpoint)
          return {
            ...comparison,
            hasNewTables: comparison.hasNewTables || isSlotCoverage(checkpoint.coverage ?? coverage),
          }
        }),
    }
  }

  describeTransactions(transactions?: readonly TransactionToken[]): Promise<string[]> {
    return describeTransactions(this.#dependencies.sql, transactions)
  }

  #readCatalog(): Promise<CatalogSnapshot> {
    return readCatalog(this.#dependencies.sql, '', getWatchedTables(this.#watchedRoutes))
  }

  async #readCapturedTables(relations: readonly Relation[]): Promise<CapturedTable[]> {
    const rows = await this.#dependencies.sql(RELATION_DETAILS_SQL, [relations.map(({ oid }) => oid)])
    const detailsByOid = new Map((rows as unknown as RelationDetails[]).map((row) => [row.oid, row]))
    return relations.flatMap((relation) => {
      const details = detailsByOid.get(relation.oid)
      return details ? [this.#toCapturedTable(relation, details, relations)] : []
    })
  }

  #toCapturedTable(
    relation: Relation,
    { schema, table, nullableWithDefault }: RelationDetails,
    relations: readonly Relation[],
  ): CapturedTable {
    const { topics } = this.format
    const routes = this.#watchedRoutes
      .map(({ route }) => route)
      .filter((route) => route.table === relation.table)
    const columnNames = new Set(routes.flatMap(({ column, columns = [] }) => [column, ...columns]))
    // A partitioned table has no rows. The replica identities of its partitions decide which old values are sent.
    const leaves =
      relation.kind === RELATION_KIND.partitionedTable
        ? relations.filter(
            (candidate) => candidate.table === relation.table && candidate.kind === RELATION_KIND.table,
          )
        : [relation]
    return {
      schema,
      table,
      watchedTable: relation.table,
      topics: typeof topics === 'function' ? [topics({ schema, table })] : topics,
      columns: [...columnNames].map((name) => ({
        name,
        type: relation.columns.find((column) => column.name === name)?.type ?? 'unknown',
        isRouted: routes.some(({ column }) => column === name),
        hasOldValue: leaves.every(({ columns }) =>
          columns.some((column) => column.name === name && column.isInReplicaIdentity),
        ),
        isNullableWithDefault: nullableWithDefault.includes(name),
      })),
    }
  }
}
