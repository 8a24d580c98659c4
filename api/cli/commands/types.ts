import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { postgres } from '../../../actors/dialects/postgres.ts'
import { assertValidName } from '../../../actors/view/builder.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import {
  createSchemaInspector,
  type SchemaInspector,
} from '../../../runtime/process/profiles/schema-inspector.ts'
import { loadViews } from '../common/load-views.ts'
import { createLogger } from '../common/logger.ts'

export interface TypesOptions {
  readonly config: string
  readonly source: string
  readonly json?: boolean
}

export const getTypesFileName = (source: string) => `thor.${source}.ts`

export async function runTypes(options: TypesOptions): Promise<void> {
  // The types may be needed before the config can be loaded.
  const [firstView] = await loadViews(options.config).catch(() => [])
  await using inspector = createInspector(options.source, firstView?.root.source.name ?? 'main')
  const file = await writeTypes(options, inspector)
  console.log(
    options.json ? JSON.stringify({ files: [file] }, null, 2) : `Wrote ${file} from ${inspector.variable}.`,
  )
}

export async function writeTypes(
  { config, source }: TypesOptions,
  inspector: SchemaInspector,
): Promise<string> {
  const file = join(dirname(config), getTypesFileName(source))
  const text = await inspector.generateTypes()
  await mkdir(dirname(file), { recursive: true })
  await writeFile(
    file,
    `// Written by \`thor types --source ${source}\`. Run that again after a migration.\n\n${text}`,
  )
  return file
}

export function createInspector(sourceName: string, defaultSourceName: string): SchemaInspector {
  assertValidName('source', sourceName)
  const env = createSystemEnvironment(createLogger('silent'))
  return createSchemaInspector(env, process.env, postgres(sourceName), sourceName === defaultSourceName)
}
