import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { ChangeSource } from './change-source.ts'
import type { SourceVerifier } from './identity.ts'
import type { SourceDatabase } from './source-database.ts'
import type { SourceDiagnostic } from './source-diagnostic.ts'
import type { TableSchema } from './source-schema.ts'

/** Everything that Thor does with one source database. It connects on first use. */
export interface SourceConnector {
  readonly source: DatabaseSource
  readonly database: SourceDatabase
  readonly changeSource: ChangeSource
  /** Absent from an embedded database, which has no URL that could be wrong. */
  readonly verifier?: SourceVerifier
  /** Reports what would make documents wrong, stale or slow to build. It changes nothing in the database. */
  checkConfiguration(): Promise<SourceDiagnostic[]>
  introspectSchema(): Promise<TableSchema[]>
  /** The TypeScript source of a `DB` interface for the database, typed as Thor decodes its values. */
  generateTypes(): Promise<string>
  close(): Promise<void>
}

export interface ConnectorOptions {
  readonly env: Environment
  readonly source: DatabaseSource
  /** The connector captures the tables that these views watch in `source`. */
  readonly views: readonly View[]
  readonly url: string
  /** The environment variable that holds `url`, for messages. */
  readonly variable?: string
  /** Prefix of the objects that the connector creates in the database. */
  readonly namespace: string
  /** Creates nothing that outlives its connections, so its change source is transient. For `thor dev`. */
  readonly isReadOnly?: boolean
}
