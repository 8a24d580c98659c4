import { createRequire } from 'node:module'
import { Command, Option } from 'commander'

const { version } = createRequire(import.meta.url)('thor-display/package.json')

export const program = new Command('thor')
  .description('Keeps pre-joined MongoDB documents fresh from PostgreSQL.')
  .version(version)
  .exitOverride()

const addCommand = (usage: string, description: string, example: string, parent = program) =>
  parent.command(usage).description(description).addHelpText('after', `\nExample:\n  ${example}`)

const createConfigOption = () =>
  new Option('--config <file>', 'path of the config file that defines the views').default('thor.config.ts')
const createUrlOption = () =>
  new Option('--url <url>', 'URL of any Thor process (default: localhost at THOR_PORT)').env('THOR_URL')
const createFileOption = () => new Option('--file <file>', 'path of a CSV or text file of keys')
const createColumnOption = () => new Option('--column <header>', 'header of the key column in --file')
const createDelimiterOption = () =>
  new Option(
    '--delimiter <character>',
    'cell delimiter of --file, or "tab" (default: detected from the header)',
  )
const createSourceOption = () =>
  new Option('--source <name>', 'source name of this database in the views').default('main')
const createJsonOption = () => new Option('--json', 'print JSON')

// Each command is imported lazily, so that small commands start quickly.

addCommand('demo', 'Run the demo shop in one process, without external servers', 'thor demo').action(
  async () => (await import('./commands/demo.ts')).runDemo(),
)

addCommand(
  'init <table>',
  'Generate a view of a table from its foreign keys',
  'thor init track --skip playlist_track',
)
  .option('--key <column>', 'unique column to use as the document key (default: the primary key)')
  .option('--skip <tables...>', 'related tables to exclude')
  .option(
    '--include <names...>',
    'tables, or columns as table.column, to select although init would omit them',
  )
  .option('--force', 'overwrite existing files')
  .addOption(createSourceOption())
  .addOption(createConfigOption())
  .addOption(createJsonOption())
  .action(async (table, options) => (await import('./commands/init.ts')).runInit(table, options))

addCommand(
  'types',
  "Generate a database's TypeScript types next to the config file",
  'thor types --source community',
)
  .addOption(createSourceOption())
  .addOption(createConfigOption())
  .addOption(createJsonOption())
  .action(async (options) => (await import('./commands/types.ts')).runTypes(options))

addCommand(
  'dev',
  'Run the views in memory against your database, and reload them on save',
  'thor dev --max-keys 1000',
)
  .addOption(createConfigOption())
  .option('--max-keys <number>', 'maximum number of keys to load per view', Number, 20_000)
  .action(async (options) => (await import('./commands/dev.ts')).runDev(options))

addCommand(
  'explain <view> <key>',
  'Build one key from its sources, and show each query and result',
  'thor explain product 1',
)
  .addOption(createConfigOption())
  .addOption(createJsonOption())
  .action(async (view, key, options) =>
    (await import('./commands/explain.ts')).runExplain(view, key, options),
  )

addCommand(
  'check',
  'Detect problems that would cause stale documents, and suggest fixes',
  'thor check --sql | psql "$OWNER_URL"',
)
  .addOption(createConfigOption())
  .addOption(new Option('--sql', 'print an SQL script that configures the source').conflicts('json'))
  .option('--source <name>', 'check only this source')
  .option('--strict', 'treat warnings as errors')
  .addOption(createJsonOption())
  .action(async (options) => (await import('./commands/check.ts')).runCheck(options))

addCommand(
  'start',
  'Run the views on the servers that the THOR_* variables configure',
  'thor start --roles host,worker',
)
  .addOption(createConfigOption())
  .option('--roles <roles>', 'comma-separated roles of this process', 'router,host,worker,api')
  .option('--allow-removals', 'adopt a new definition or source even if it removes over 20% of the documents')
  .action(async (options) => (await import('./commands/start.ts')).runStart(options))

addCommand('inspect <view> <key>', "Show the state of one key's actor", 'thor inspect product 1')
  .addOption(createUrlOption())
  .addOption(createJsonOption())
  .action(async (view, key, options) =>
    (await import('./commands/inspect.ts')).runInspect(view, key, options),
  )

addCommand(
  'highway <view> [keys...]',
  'Rebuild keys through the priority queue',
  'thor highway product 1 2 --reason "price error"',
)
  .addOption(createFileOption())
  .addOption(createColumnOption())
  .addOption(createDelimiterOption())
  .option('--priority <number>', 'from 1 (highest) to 1000 (lowest) (default: 100)', Number)
  .option('--reason <text>', 'note to show in `thor inspect`')
  .option('--no-wait', 'print the job ids and exit without waiting')
  .addOption(createUrlOption())
  .addOption(createJsonOption())
  .action(async (view, keys, options) =>
    (await import('./commands/highway.ts')).runHighway(view, keys, options),
  )

const backfillCommand = addCommand(
  'backfill <view> [keys...]',
  'Rebuild all keys, a key range or a key list in the background',
  'thor backfill product --from 1 --to 5000 --sections seller --rate 500',
)
  .option('--from <key>', 'first key of the range')
  .option('--to <key>', 'last key of the range')
  .addOption(createFileOption())
  .addOption(createColumnOption())
  .addOption(createDelimiterOption())
  .option('--sections <names>', 'comma-separated sections to rebuild (default: all)')
  .option('--rate <number>', 'keys per second (default: THOR_SWEEP_RATE of the cluster)', Number)
  .option('--no-wait', 'print the sweep id and exit without waiting')
  .addOption(createUrlOption())
  .addOption(createJsonOption())
  .action(async (view, keys, options) =>
    (await import('./commands/backfill.ts')).runBackfill(view, keys, options),
  )
addCommand('list', 'List sweeps of every kind', 'thor backfill list --json', backfillCommand).action(
  async () => (await import('./commands/backfill.ts')).listSweeps(backfillCommand.opts()),
)
addCommand(
  'watch <id>',
  "Show a sweep's progress until it ends",
  'thor backfill watch load/product',
  backfillCommand,
).action(async (id) => (await import('./commands/backfill.ts')).watchSweep(id, backfillCommand.opts()))
for (const action of ['Pause', 'Resume', 'Cancel']) {
  const name = action.toLowerCase()
  addCommand(
    `${name} <id>`,
    `${action} a sweep`,
    `thor backfill ${name} audit/product`,
    backfillCommand,
  ).action(async (id) =>
    (await import('./commands/backfill.ts')).controlSweep(name, id, backfillCommand.opts()),
  )
}

addCommand('audit [view]', 'Compare the store with the sources, and exit 1 on drift', 'thor audit --sample 1')
  .addOption(createConfigOption())
  .option('--sample <percent>', 'percentage of keys to compare, chosen at random', Number, 100)
  .option('--repair', 'rebuild drifted documents, and exit 0 if all are repaired')
  .option('--patience <seconds>', 'timeout for in-flight changes to be applied', Number, 60)
  .addOption(createJsonOption())
  .action(async (view, options) => (await import('./commands/audit.ts')).runAudit(view, options))
