import type { DatabaseSource } from '../../../actors/view/source.ts'
import type { Environment } from '../../base/environment.ts'
import { DEFAULT_OPTIONS } from '../../base/options.ts'
import type { SourceConnector } from '../../ports/source-connector.ts'
import { getConnectorDefinition } from '../connector-registry.ts'
import { type EnvironmentVariables, parseSourceUrl } from '../settings.ts'
import { connectOrThrow } from './connect-or-throw.ts'

export interface SchemaInspector
  extends Pick<SourceConnector, 'introspectSchema' | 'generateTypes'>,
    AsyncDisposable {
  /** The environment variable that holds the source's URL. */
  readonly variable: string
}

/** Reads the schema of a source that no view uses yet. `isDefault` lets its URL come from THOR_SOURCE_URL. */
export function createSchemaInspector(
  env: Environment,
  variables: EnvironmentVariables,
  source: DatabaseSource,
  isDefault: boolean,
): SchemaInspector {
  const { productName, createConnector } = getConnectorDefinition(source)
  const { variable, url } = parseSourceUrl(variables, source, isDefault)
  const { namespace } = DEFAULT_OPTIONS
  const connector = createConnector({ env, source, views: [], url, namespace, isReadOnly: true })
  return {
    variable,
    introspectSchema: () => connectOrThrow(productName, variable, () => connector.introspectSchema()),
    generateTypes: () => connectOrThrow(productName, variable, () => connector.generateTypes()),
    [Symbol.asyncDispose]: () => connector.close(),
  }
}
