import { isDeepStrictEqual } from 'node:util'
import { ThorError } from '../core/error.ts'
import type { ChangeTopics } from './change-topics.ts'
import { tokenizeFunction } from './function-tokens.ts'
import type { DatabaseSource, ServiceSource } from './source.ts'
import type { View } from './view.ts'

interface SourceUsage {
  readonly source: DatabaseSource | ServiceSource
  /** `<view>.<section>` */
  readonly section: string
}

/** A process creates one client for each source name, so all definitions of a name must be equal. */
export function assertNoSourceConflicts(views: readonly View[]): void {
  const usages = views.flatMap((view) =>
    view.sections.flatMap(({ name, source }) =>
      source.kind === 'inbox' ? [] : [{ source, section: `${view.name}.${name}` }],
    ),
  )
  const usagesByName = new Map<string, SourceUsage>()
  const databasesByVariable = new Map<string, SourceUsage>()
  for (const usage of usages) {
    const { kind, name } = usage.source
    assertEqualOptions(usagesByName.getOrInsert(name, usage), usage)
    if (kind === 'database') assertSameCase(databasesByVariable.getOrInsert(name.toUpperCase(), usage), usage)
  }
}

function assertEqualOptions(first: SourceUsage, second: SourceUsage): void {
  if (first.source === second.source) return
  const [firstOptions, secondOptions] = [getOptions(first.source), getOptions(second.source)]
  const option = Object.keys(firstOptions).find(
    (name) => !isDeepStrictEqual(firstOptions[name], secondOptions[name]),
  )
  if (!option) return
  const values = option === 'changes' ? '' : ` (${firstOptions[option]} and ${secondOptions[option]})`
  throw new ThorError(
    'bad-config',
    `Sections ${first.section} and ${second.section} use different sources named "${first.source.name}": ` +
      `they differ in "${option}"${values}. Rename one source, or use one definition for both.`,
  )
}

function assertSameCase(first: SourceUsage, second: SourceUsage): void {
  if (first.source.name === second.source.name) return
  throw new ThorError(
    'bad-config',
    `Database sources "${first.source.name}" (section ${first.section}) and "${second.source.name}" ` +
      `(section ${second.section}) differ only in case, so they would share ` +
      `THOR_SOURCE_${first.source.name.toUpperCase()}_URL and one change stream. Rename one source.`,
  )
}

function getOptions(source: SourceUsage['source']): Record<string, unknown> {
  return source.kind === 'service'
    ? { kind: source.kind, timeoutMs: source.timeoutMs, concurrency: source.concurrency }
    : {
        kind: source.kind,
        dialect: source.dialect.name,
        changes: source.changes && describeChanges(source.changes),
      }
}

/** Closures such as those of `debezium()` have the same code for all options, so sample calls are compared too. */
function describeChanges(changes: ChangeTopics): unknown[] {
  const { topics, decode, carries } = changes
  return [
    [decode, carries].map((callback) => callback && tokenizeFunction(callback)),
    changes.connector,
    tryCall(() => changes.carries?.('numeric')),
    typeof topics === 'function'
      ? [tokenizeFunction(topics), tryCall(() => topics({ schema: 'schema', table: 'table' }))]
      : new Set(topics),
  ]
}

/** A user's callback may throw for a sample argument that it does not expect. */
function tryCall(callback: () => unknown): unknown {
  try {
    return callback()
  } catch {
    return undefined
  }
}
