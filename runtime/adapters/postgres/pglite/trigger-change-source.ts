import pg from 'pg'
import { quoteName, quoteTable } from '../../../../actors/dialects/postgres.ts'
import type { TableChange } from '../../../../actors/routing/dirty-set.ts'
import type { Source } from '../../../../actors/view/source.ts'
import type { BoundRoute } from '../../../../actors/view/view.ts'
import { AsyncCondition } from '../../../base/async-condition.ts'
import type { Environment } from '../../../base/environment.ts'
import type { ChangeStream, StreamOptions, TransientChangeSource } from '../../../ports/change-source.ts'
import type { EmbeddedPostgres } from './embedded-postgres.ts'

interface Dependencies {
  readonly env: Environment
  readonly postgres: EmbeddedPostgres
  readonly source: Source
  readonly routes: readonly BoundRoute[]
}

/** Captures a source's changes with triggers, since PGlite cannot decode its WAL. */
export class TriggerChangeSource implements TransientChangeSource {
  readonly kind = 'transient'
  readonly #dependencies: Dependencies
  readonly #unacknowledged: TableChange[] = []
  readonly #condition = new AsyncCondition()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async prepare(): Promise<void> {
    const { postgres, source, routes } = this.#dependencies
    const channel = `thor_${source.name.toLowerCase()}`
    const scripts = [...Map.groupBy(routes, ({ table }) => table)].map(([table, tableRoutes], index) =>
      createTriggerSql(`${channel}_${index}`, channel, table, tableRoutes),
    )
    await postgres.runScript(scripts.join(''))
    await postgres.listen(channel, (payload) => {
      const { table, before, after } = JSON.parse(payload)
      this.#unacknowledged.push({ table, before: before ?? undefined, after: after ?? undefined })
      this.#condition.notifyAll()
    })
  }

  async open({ signal }: StreamOptions): Promise<ChangeStream> {
    const closed = new AbortController()
    let deliveredCount = 0
    return {
      next: async () => {
        this.#unacknowledged.splice(0, deliveredCount)
        await this.#condition.waitUntil(
          () => this.#unacknowledged.length > 0 || closed.signal.aborted,
          signal,
        )
        signal.throwIfAborted()
        closed.signal.throwIfAborted()
        deliveredCount = this.#unacknowledged.length
        // A notification is sent after its commit is visible, so there is no transaction to wait for.
        return { changes: [...this.#unacknowledged], transactions: [], atMs: this.#dependencies.env.now() }
      },
      close: async (reason) => {
        closed.abort(reason)
        this.#condition.notifyAll()
      },
    }
  }
}

/** A notification holds at most 8 kB, so a column that is only compared is sent as a hash. */
function createTriggerSql(
  name: string,
  channel: string,
  table: string,
  routes: readonly BoundRoute[],
): string {
  const keyColumns = new Set(routes.map(({ column }) => column))
  const columns = [...new Set([...keyColumns, ...routes.flatMap((route) => route.columns ?? [])])]
  const toRowImageSql = (row: 'old' | 'new') => {
    const values = columns.map((column) => {
      const text = `${row}.${quoteName(column)}::text`
      return keyColumns.has(column) ? text : `hashtextextended(${text}, 0)::text`
    })
    return `json_object(array[${columns.map(pg.escapeLiteral).join(', ')}], array[${values.join(', ')}])`
  }
  return `
    create or replace function ${name}() returns trigger language plpgsql as $thor$ begin
      perform pg_notify('${channel}', json_build_object('table', ${pg.escapeLiteral(table)},
        'before', case when tg_op in ('UPDATE', 'DELETE') then ${toRowImageSql('old')} end,
        'after', case when tg_op in ('UPDATE', 'INSERT') then ${toRowImageSql('new')} end)::text);
      return null;
    end $thor$;
    create or replace trigger ${name} after insert or update or delete on ${quoteTable(table)}
      for each row execute function ${name}();
    create or replace trigger ${name}_truncate after truncate on ${quoteTable(table)} execute function ${name}();`
}
