import { ThorError } from '../../actors/core/error.ts'
import type { DatabaseSource } from '../../actors/view/source.ts'
import { createPostgresConnector } from '../adapters/postgres/connector.ts'
import type { ConnectorOptions, SourceConnector } from '../ports/source-connector.ts'

interface ConnectorDefinition {
  /** For messages. */
  readonly productName: string
  /** Matches the scheme of a source's URL. */
  readonly urlScheme: RegExp
  readonly exampleUrl: string
  createConnector(options: ConnectorOptions): SourceConnector
}

/** By `SqlDialect.name`. */
const CONNECTORS = new Map<string, ConnectorDefinition>([
  [
    'postgres',
    {
      productName: 'PostgreSQL',
      urlScheme: /^postgres(ql)?$/,
      exampleUrl: 'postgres://user:password@host:5432/database',
      createConnector: createPostgresConnector,
    },
  ],
])

export function getConnectorDefinition({ name, dialect }: DatabaseSource): ConnectorDefinition {
  const definition = CONNECTORS.get(dialect.name)
  if (definition) return definition
  throw new ThorError(
    'bad-view',
    `Source "${name}" has the dialect "${dialect.name}"; expected one of: ${[...CONNECTORS.keys()].join(', ')}.`,
  )
}
