import { existsSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { ThorError } from '../../../actors/core/error.ts'
import { planView } from '../../scaffold/plan-view.ts'
import { renderConfig } from '../../scaffold/render-config.ts'
import { formatFixScript } from '../common/diagnostics.ts'
import { loadViews } from '../common/load-views.ts'
import { checkViews } from './check.ts'
import { createInspector, getTypesFileName, type TypesOptions, writeTypes } from './types.ts'

interface InitOptions extends TypesOptions {
  readonly key?: string
  readonly skip?: readonly string[]
  readonly include?: readonly string[]
  readonly force?: boolean
}

export async function runInit(table: string, options: InitOptions): Promise<void> {
  const { config, source, force } = options
  // The generated view will be the first, so its source is the default one.
  await using inspector = createInspector(source, source)
  const typesFile = join(dirname(config), getTypesFileName(source))
  const existingFile = [config, typesFile].find((file) => existsSync(file))
  if (existingFile && !force)
    throw new ThorError('bad-request', `${existingFile} exists. Pass --force to replace it.`)

  const tables = await inspector.introspectSchema()
  const viewPlan = planView(tables, { ...options, table })
  const { text, view, output, fields } = renderConfig(viewPlan, source, getTypesFileName(source))
  await writeTypes(options, inspector)
  await writeFile(config, text)

  const diagnostics = await checkViews(await loadViews(config))
  const { notes } = viewPlan
  const result = {
    files: [config, typesFile],
    view,
    output,
    access: 'token',
    fields,
    notes,
    findings: diagnostics,
    sql: formatFixScript(diagnostics),
  }
  if (options.json) return console.log(JSON.stringify(result, null, 2))
  console.log(`Wrote ${config} and ${typesFile}.
The view "${view}" fills /v1/${output} with: ${fields.join(', ')}.
${notes.map((note) => `- ${note}\n`).join('')}
It has access: 'token', so readers need THOR_TOKEN. To publish it, remove the columns that the public
must not see, such as personal data and costs, and change access to 'public' in ${config}.

Nothing in the database was changed. Have its owner run this, which \`thor check --sql\` prints again:

${result.sql}

Then try it with \`thor dev\`.`)
}
