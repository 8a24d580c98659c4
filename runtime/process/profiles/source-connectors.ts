import { getDatabaseSources } from '../../../actors/view/accessors.ts'
import type { DatabaseSource, Source } from '../../../actors/view/source.ts'
import type { View } from '../../../actors/view/view.ts'
import type { Environment } from '../../base/environment.ts'
import type { SourceConnector } from '../../ports/source-connector.ts'
import { getConnectorDefinition } from '../connector-registry.ts'
import type { Ports } from '../ports.ts'
import { type EnvironmentVariables, getSourceSetting, parseNamespace } from '../settings.ts'
import { connectOrThrow } from './connect-or-throw.ts'

interface Options {
  readonly env: Environment
  readonly variables: EnvironmentVariables
  readonly views: readonly View[]
  /** See `ConnectorOptions`. */
  readonly isReadOnly?: boolean
}

/** The connectors of one process. Each is created on first use, so a process needs only the URLs that it uses. */
export class SourceConnectors implements AsyncDisposable {
  readonly #options: Options
  readonly #connectors = new Map<string, SourceConnector>()

  constructor(options: Options) {
    this.#options = options
  }

  /** Throws `bad-setting` if the source's URL is missing or invalid. */
  get(source: DatabaseSource): SourceConnector {
    return this.#connectors.getOrInsertComputed(source.name, () => {
      const { env, variables, views, isReadOnly } = this.#options
      const namespace = parseNamespace(variables)
      const { url, variable } = getSourceSetting(variables, views, source)
      return getConnectorDefinition(source).createConnector({
        env,
        source,
        views,
        url,
        variable,
        namespace,
        isReadOnly,
      })
    })
  }

  /** Validates every URL, then connects. Rejects, naming the variable, if a source is unreachable. */
  async connect(sources = getDatabaseSources(this.#options.views)): Promise<SourceConnector[]> {
    const { variables, views } = this.#options
    const connectors = sources.map((source) => this.get(source))
    await Promise.all(
      connectors.map(({ source, database }) => {
        const { productName } = getConnectorDefinition(source)
        const { variable } = getSourceSetting(variables, views, source)
        return connectOrThrow(productName, variable, () => database.getCurrentTime())
      }),
    )
    return connectors
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const connectors = [...this.#connectors.values()]
    await Promise.all(connectors.map((connector) => connector.close()))
  }
}

export function createSourcePorts(
  getConnector: (source: DatabaseSource) => SourceConnector,
): Pick<Ports, 'getConnector' | 'getDatabase'> {
  return { getConnector, getDatabase: (source: Source) => getConnector(source as DatabaseSource).database }
}
