import type { Key } from '../core/key.ts'
import { parseCron } from './cron.ts'
import { createDefinitionError } from './definition-error.ts'
import type { InboxSource } from './inbox.ts'
import { compileQuery, type QueryBuilder } from './query.ts'
import { createRouteBuilder, type On, type OnTopic, type Route, type TopicRoute } from './route.ts'
import type { DatabaseSource, ServiceSource, Source } from './source.ts'
import type { BatchQuery } from './sql-dialect.ts'

/** A bit set of one view's sections, so that merging signals is a single `|`. */
export type SectionSet = bigint

/** Bounds `minIntervalMs`, since a throttled signal delays its offset commit for that long. */
const MAX_INTERVAL_MS = 60_000

export type Row = { readonly key: unknown }

interface CommonOptions {
  /** A cron expression, in UTC, on which every key's section is read again. */
  readonly refresh?: string
  /** The minimum time between signal-triggered rebuilds of this section for one key. At most one minute. */
  readonly minIntervalMs?: number
}

export interface QueryOptions<DB, R extends Row> extends CommonOptions {
  readonly load: QueryBuilder<DB, R>
  readonly dirty: (on: On<DB>) => readonly (Route | TopicRoute)[]
}

export interface ServiceOptions<R extends Row> extends CommonOptions {
  readonly load: (keys: readonly Key[], call: { signal: AbortSignal }) => Promise<readonly R[]>
  readonly dirty?: (on: OnTopic) => readonly TopicRoute[]
}

export type SectionOptions<DB> = QueryOptions<DB, Row> | ServiceOptions<Row>

interface CommonSection extends CommonOptions {
  readonly name: string
  readonly bit: SectionSet
  readonly routes: readonly Route[]
  readonly topicRoutes: readonly TopicRoute[]
}

export interface QuerySection extends CommonSection {
  readonly source: DatabaseSource
  readonly query: BatchQuery
}

export interface ServiceSection extends CommonSection {
  readonly source: ServiceSource
  readonly load: ServiceOptions<Row>['load']
}

export interface InboxSection extends CommonSection {
  readonly source: InboxSource
}

/** Data loaded from one source, in one call, for a batch of keys. */
export type Section = QuerySection | ServiceSection | InboxSection

export function defineSection<DB>(
  { name, bit }: Pick<CommonSection, 'name' | 'bit'>,
  source: Source,
  options: SectionOptions<DB> | undefined,
): Section {
  const subject = `Section "${name}"`
  const { dirty, refresh, minIntervalMs } = options ?? {}
  if (refresh !== undefined) parseCron(`Option "refresh" of section "${name}"`, refresh)
  if (minIntervalMs !== undefined && !(minIntervalMs > 0 && minIntervalMs <= MAX_INTERVAL_MS)) {
    throw createDefinitionError(
      subject,
      `"minIntervalMs" is ${minIntervalMs}; expected 1 to ${MAX_INTERVAL_MS}.`,
    )
  }
  const allRoutes = dirty?.(createRouteBuilder<DB>(source)) ?? []
  const topicRoutes = allRoutes.filter((route) => 'topic' in route)
  const common = { name, bit, minIntervalMs, refresh, routes: [], topicRoutes }
  switch (source.kind) {
    case 'inbox':
      return { ...common, source }
    case 'service':
      return { ...common, source, load: (options as ServiceOptions<Row>).load }
    case 'database': {
      const query = compileQuery(source.dialect, subject, (options as QueryOptions<DB, Row>).load)
      return { ...common, source, query, routes: allRoutes.filter((route) => 'table' in route) }
    }
  }
}

export const unionSections = (sets: readonly SectionSet[]): SectionSet =>
  sets.reduce((union, set) => union | set, 0n)
